"""A sweep: check every job, run them through a launcher, and say how each ended."""

import importlib
import itertools
import signal
import threading
import time
from collections.abc import Callable
from multiprocessing import resource_tracker
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig

from stillray.errors import BackendError, StillrayError
from stillray.experiments.failures import cause_of, say
from stillray.experiments.jobs import SweepTask, complete, swept_values
from stillray.experiments.launchers import Launcher, is_remote, read_launcher
from stillray.experiments.output import RECORDS, as_folder, remove_output
from stillray.experiments.overrides import CONFIGS, quote
from stillray.experiments.sweep_folder import SweepFolder, job_name
from stillray.experiments.workers import GRACE_SECONDS, kill_children

_POLL_SECONDS = 0.25


def sweep(command: str, module: str, fixed: list[str], overrides: list[Override]) -> None:
    """Run a job for each combination of the swept values. `fixed` are Stillray's own overrides."""
    swept = [one.key_or_group for one in overrides if one.is_sweep_override()]
    with hydra.initialize_config_module(CONFIGS, command, version_base="1.3"):
        configs = _checked_jobs(command, module, fixed, overrides, swept)
        outs = [as_folder(config.out) for config in configs]
        out = outs[0].parent
        launcher = read_launcher(configs[0].hydra, len(configs), out.absolute())
        folder = SweepFolder(out.absolute() / RECORDS / f"{command}-sweep")
        task = SweepTask(module, swept, folder, launcher.worker)
        typed = [str(one.input_line) for one in overrides]
        arguments = [*fixed, f"hydra.sweep.dir={quote(str(folder.path))}", *typed]
        multirun: Any = GlobalHydra.instance().hydra.multirun  # type: ignore[union-attr]

        def run() -> None:
            multirun(command, task, [*arguments, *launcher.overrides])

        folder.start()
        crash = None
        try:
            if launcher.worker is None:
                run()
            else:
                say(f"the jobs print here as they end; their logs are in {folder.path}")
                crash = _follow(run, launcher, folder, is_remote(configs[0].hydra))
        finally:
            folder.stop()
    _require_success(folder, configs, crash)
    for stale in set(out.glob(job_name("*"))) - set(outs):
        remove_output(stale, command)


def _checked_jobs(
    command: str, module: str, fixed: list[str], overrides: list[Override], swept: list[str]
) -> list[DictConfig]:
    """Each job's config, once all have passed, so that the last cannot fail late."""
    check = getattr(importlib.import_module(module), "check", lambda config: None)
    configs = []
    # As in Hydra's sweeper, a key that is given twice keeps its first place and its last value.
    last = {one.get_key_element(): one for one in overrides}.values()
    for number, chosen in enumerate(itertools.product(*map(_alternatives, last))):
        config = hydra.compose(command, [*fixed, *chosen], return_hydra_config=True)
        HydraConfig.instance().set_config(config)
        try:
            complete(config, swept, number)
            configs.append(config)
            if is_remote(config.hydra) and "device" in config:
                config = config.copy()
                config.device = "cpu"  # a login node need not have the jobs' GPU
            check(config)
        finally:
            HydraConfig.instance().cfg = None
    return configs


def _alternatives(override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [str(override.input_line)]
    return [f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator()]


def _follow(
    run: Callable[[], None], launcher: Launcher, folder: SweepFolder, is_queued: bool
) -> Exception | None:
    """Run the launcher in a thread, print each job as it ends, and return the launcher's error."""
    submitted: list[Any] = []
    crashes: list[Exception] = []
    has_ended = threading.Event()

    def launch() -> None:
        # Started later, the tracker would lift the mask as it starts.
        resource_tracker.ensure_running()
        # Workers inherit this mask, so Ctrl-C reaches us alone, and they print no tracebacks.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            with launcher.recording(submitted, folder):
                run()
            launcher.release()
        except Exception as error:
            crashes.append(error)
            for job in submitted:
                job.wait()
        finally:
            has_ended.set()

    shown: set[int] = set()
    try:
        threading.Thread(target=launch, daemon=True).start()
        while not has_ended.wait(_POLL_SECONDS):
            for number in sorted(folder.ended() - shown):
                folder.show(number)
                shown.add(number)
    except BaseException:
        folder.stop()
        _stop_workers(has_ended, submitted if is_queued else [])
        raise
    for number in sorted(folder.jobs("out") - shown):
        folder.show(number)
    return crashes[0] if crashes else None


def _stop_workers(has_ended: threading.Event, queued: list[Any]) -> None:
    """Jobs that run stop themselves. Those in Slurm's queue, which may yet fill, are cancelled."""
    deadline = time.monotonic() + GRACE_SECONDS + 1
    while not queued and time.monotonic() < deadline:
        if has_ended.wait(_POLL_SECONDS):
            break
    for job in queued:
        job.cancel(check=False)
    kill_children()


def _require_success(
    folder: SweepFolder, configs: list[DictConfig], crash: Exception | None
) -> None:
    """Name the jobs that ended without a word, and raise unless all have passed."""
    numbers = set(range(len(configs)))
    if crash is None and folder.ended() != numbers:
        raise StillrayError(f"another sweep took over, or something removed, {folder.path}")
    if crash is not None:
        # Past their first lines, submitit's messages hold the worker's traceback.
        cause = cause_of(crash).split("Error stream produced")[0].split("with trace:")[0]
        for number in sorted(folder.jobs("out") - folder.ended()):
            name = job_name(number, swept_values(configs[number]))
            say(f"error: {name}: its process was killed, or crashed")
        lost = ", ".join(job_name(number) for number in sorted(numbers - folder.ended()))
        raise BackendError(
            f"the launcher did not finish {lost or 'the sweep'}: {cause}; see {folder.path}"
        ) from crash
    if failed := sorted(numbers - folder.jobs("passed")):
        names = ", ".join(map(job_name, failed))
        raise StillrayError(f"{len(failed)} of {len(numbers)} jobs failed: {names}")
