"""Running a command's jobs through Hydra."""

import importlib
import itertools
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override
from hydra.errors import ConfigCompositionException
from omegaconf import DictConfig, open_dict

from stillray.errors import ArgumentError, FileError
from stillray.experiments.failures import plain_failures
from stillray.experiments.output import RECORDS, as_folder, remove_output
from stillray.experiments.overrides import (
    CONFIGS,
    NAMED_GROUPS,
    NO_OPTION,
    escape,
    quote,
    translate,
)

_JOB_PREFIX = "job-"
# Left alone, Hydra writes folders and logs into the working folder.
_NO_TRACES = [
    "hydra.run.dir=.",
    f"hydra.sweep.dir='${{out}}/{RECORDS}'",
    "hydra.sweep.subdir=.",
    "hydra.output_subdir=null",
    "hydra/job_logging=none",
    "hydra/hydra_logging=none",
]


def launch(
    command: str, module: str, typed: Sequence[str], multirun: bool, config_dir: str | None
) -> None:
    """Call the module's `run(config)` once, or once a job of a sweep.

    A job's config gains `swept`, each swept key's value, and a `name` in its scene and denoiser.
    """
    folder = _config_folder(config_dir)
    overrides = [translate(command, one, multirun, folder) for one in typed]
    swept = [one.key_or_group for one in overrides if one.is_sweep_override()]
    search = [f"hydra.searchpath=[{quote(f'file://{folder}')}]"] if folder else []
    fixed = [*_NO_TRACES, *search]

    def job(config: DictConfig) -> None:
        with plain_failures():  # here, or Hydra adds lines of its own
            _complete(config, swept, HydraConfig.get().job.num if multirun else None)
            if multirun:
                print(config.out, *(f"{key}={value}" for key, value in config.swept.items()))
            importlib.import_module(module).run(config)

    arguments = [*fixed, *(str(one.input_line) for one in overrides)]
    with _naming_unknown_keys(command):
        if not multirun:
            _run_hydra(command, job, arguments)
            return
        folders = _check_sweep(command, module, fixed, overrides, swept)
        _run_hydra(command, job, ["--multirun", *arguments])
    for stale in set(folders[0].parent.glob(f"{_JOB_PREFIX}*")) - set(folders):
        remove_output(stale, command)


def _config_folder(config_dir: str | None) -> Path | None:
    if config_dir is None:
        return None
    folder = Path(config_dir).expanduser().absolute()
    if not folder.is_dir():
        raise FileError(f"--config-dir {config_dir}: there is no such folder")
    return folder


def _run_hydra(command: str, job: Callable[[DictConfig], None], arguments: list[str]) -> None:
    """`hydra.main` reads `sys.argv`, and prints tracebacks unless told to raise its errors."""
    with (
        patch.object(sys, "argv", ["stillray", *arguments]),
        patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
    ):
        hydra.main(f"pkg://{CONFIGS}", command, version_base="1.3")(job)()


def _check_sweep(
    command: str, module: str, fixed: list[str], overrides: list[Override], swept: list[str]
) -> list[Path]:
    """Each job's folder, once all jobs' settings have passed, so that the last cannot fail late."""
    check = getattr(importlib.import_module(module), "check", lambda config: None)
    folders = []
    with hydra.initialize_config_module(CONFIGS, version_base="1.3"):
        for number, chosen in enumerate(itertools.product(*map(_alternatives, overrides))):
            config = hydra.compose(command, [*fixed, *chosen], return_hydra_config=True)
            HydraConfig.instance().set_config(config)
            _complete(config, swept, number)
            check(config)
            folders.append(as_folder(config.out))
    return folders


def _alternatives(override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [str(override.input_line)]
    return [f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator()]


def _complete(config: DictConfig, swept: list[str], number: int | None) -> None:
    """Add what only Hydra knows, so that commands need not ask it."""
    choices = HydraConfig.get().runtime.choices
    with open_dict(config):
        for group in NAMED_GROUPS:
            if choices.get(group) and group in config and "name" not in config[group]:
                config[group].name = choices[group]
        config.swept = {key: _swept_value(key, choices.get(key)) for key in swept}
    if number is not None:
        config.out = escape(str(as_folder(config.out) / f"{_JOB_PREFIX}{number}"))


def _swept_value(key: str, choice: str | None) -> str | None:
    """An interpolation of the key's value, or the option that a group was given."""
    if choice == NO_OPTION:
        return None
    if key in NAMED_GROUPS:
        return f"${{{key}.name}}"
    return choice or f"${{{key}}}"


@contextmanager
def _naming_unknown_keys(command: str) -> Iterator[None]:
    """Hydra suggests `+key=`, which would have a misspelt key accepted and ignored."""
    try:
        yield
    except ConfigCompositionException as error:
        if unknown := re.match(r"Could not override '(.*?)'", str(error)):
            raise ArgumentError(
                f"{command} has no key {unknown[1]}; see stillray {command} --help"
            ) from error
        raise
