"""One job of a command, in this process or in a launcher's worker."""

import importlib
import sys
import traceback
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf, open_dict

from stillray.experiments.failures import cause_of, plain_warnings, say, wants_traceback
from stillray.experiments.output import as_folder
from stillray.experiments.overrides import NAMED_GROUPS, NO_OPTION, escape
from stillray.experiments.sweep_folder import SweepFolder, job_name
from stillray.experiments.workers import Worker


def complete(config: DictConfig, swept: list[str], number: int | None) -> None:
    """Add what only Hydra knows, so that commands need not ask it."""
    choices = HydraConfig.get().runtime.choices
    with open_dict(config):
        for group in NAMED_GROUPS:
            if choices.get(group) and group in config and config[group].get("name") is None:
                config[group].name = choices[group]
        config.swept = {key: _swept_value(key, choices.get(key)) for key in swept}
    if number is not None:
        config.out = escape(str(as_folder(config.out) / job_name(number)))


def swept_values(config: DictConfig) -> list[str]:
    """`key=value` for each swept key of a completed config."""
    values: Any = OmegaConf.to_container(config.swept, resolve=True)
    return [f"{key}={value}" for key, value in values.items()]


def _swept_value(key: str, choice: str | None) -> str | None:
    """An interpolation of the key's value, or the option that a group was given."""
    if choice == NO_OPTION:
        return None
    if key in NAMED_GROUPS:
        return f"${{{key}.name}}"
    return choice or f"${{{key}}}"


@dataclass(frozen=True)
class SweepTask:
    """What a launcher calls for each job. A failure is recorded, so that the other jobs go on."""

    module: str
    swept: list[str]
    folder: SweepFolder
    worker: Worker | None
    """None if jobs run in the process that started the sweep."""

    def __call__(self, config: DictConfig) -> None:
        number = HydraConfig.get().job.num
        if self.folder.is_stopped():
            return
        with self.worker.running(self.folder, number) if self.worker else nullcontext():
            has_passed = self._run(config, number)
            sys.stdout.flush()
            self.folder.record(number, has_passed)

    def _run(self, config: DictConfig, number: int) -> bool:
        complete(config, self.swept, number)
        values = swept_values(config)
        print(Path(config.out), *values)
        try:
            with plain_warnings(f"{job_name(number)}: "):
                importlib.import_module(self.module).run(config)
        except Exception as error:
            if wants_traceback():
                traceback.print_exc()
            say(f"error: {job_name(number, values)}: {_job_cause(error)}")
            return False
        return True


def _job_cause(error: Exception) -> str:
    if type(error).__name__ == "UncompletedJobError":  # submitit's signal handler raises it
        return "it ran out of time; raise hydra.launcher.timeout_min"
    return cause_of(error)
