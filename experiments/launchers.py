"""Hydra's launchers, set up so that a job gives what it would without one."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from shutil import which
from typing import Any
from unittest.mock import patch

import torch
from hydra.core.override_parser.types import Override

from stillray.errors import ArgumentError, BackendError
from stillray.experiments.sweep_folder import SweepFolder
from stillray.experiments.workers import Worker

_GROUP = "hydra/launcher"
_PLUGINS = {
    "joblib": "hydra_plugins.hydra_joblib_launcher",
    "submitit_local": "hydra_plugins.hydra_submitit_launcher",
    "submitit_slurm": "hydra_plugins.hydra_submitit_launcher",
}
# Left alone, submitit ends a local job after an hour, and starts it again three times.
_LOCAL_DEFAULTS = ["hydra.launcher.timeout_min=525600", "++hydra.launcher.max_num_timeout=0"]


@dataclass(frozen=True)
class Launcher:
    """How a sweep's jobs are run."""

    kind: str
    """The name of its class, such as `JoblibLauncher`."""
    worker: Worker | None
    """None if jobs run in this process."""
    overrides: Sequence[str] = ()

    def release(self) -> None:
        """End joblib's idle workers, which a later sweep would get with this one's folder."""
        if self.kind == "JoblibLauncher":
            from joblib.externals.loky import get_reusable_executor

            get_reusable_executor(reuse=True).shutdown()

    @contextmanager
    def recording(self, submitted: list[Any], folder: SweepFolder) -> Iterator[None]:
        """Collect submitit's jobs, which Hydra's plugin never cancels. A stop ends batches."""
        if self.kind not in ("LocalLauncher", "SlurmLauncher"):
            yield
            return
        from submitit import AutoExecutor

        map_array = AutoExecutor.map_array

        def recorded(*arguments: Any) -> list[Any]:
            jobs = [] if folder.is_stopped() else map_array(*arguments)
            submitted.extend(jobs)
            return jobs

        with patch.object(AutoExecutor, "map_array", recorded):
            yield


def launcher_defaults(overrides: Sequence[Override], multirun: bool) -> list[str]:
    """What goes before the user's overrides, once those of Hydra's own keys have passed."""
    defaults = []
    for one in overrides:
        key = one.key_or_group
        if key.startswith(("hydra/sweeper", "hydra.sweeper.params", "hydra.mode")):
            raise ArgumentError(f"{key} cannot be set; sweep with --multirun and key=a,b")
        if not key.startswith((_GROUP, "hydra.launcher.")):
            continue
        if one.is_sweep_override():
            raise ArgumentError(f"{key} cannot be swept, since one launcher runs all the jobs")
        name = str(one.value()) if key == _GROUP else None
        if not multirun and name != "basic":
            raise ArgumentError(f"{one.input_line} needs --multirun, even for one job")
        if name in _PLUGINS and not (find_spec("hydra_plugins") and find_spec(_PLUGINS[name])):
            raise BackendError(f"the launcher {name} needs: pip install 'stillray[launchers]'")
        if key == _GROUP:
            defaults = _LOCAL_DEFAULTS if name == "submitit_local" else []
    return defaults


def is_remote(hydra: Any) -> bool:
    """Whether jobs run on other machines, given a config's `hydra` node."""
    return _kind(hydra) == "SlurmLauncher"


def read_launcher(hydra: Any, jobs: int, out: Path) -> Launcher:
    """The launcher of a config's `hydra` node, for so many jobs."""
    kind, keys = _kind(hydra), hydra.launcher
    batch = hydra.sweeper.max_batch_size
    if batch is not None and batch < 1:
        raise ArgumentError(f"hydra.sweeper.max_batch_size must be 1 or more, not {batch}")
    if kind == "BasicLauncher":
        return Launcher(kind, None)
    if kind == "JoblibLauncher":
        from joblib import effective_n_jobs

        if keys.n_jobs == 0:
            raise ArgumentError("hydra.launcher.n_jobs must be a count, or -1 for one a core")
        at_once = min(effective_n_jobs(keys.n_jobs), batch or jobs, jobs)
        worker = Worker(_threads(at_once)) if at_once > 1 else None  # joblib starts none for one
        return Launcher(kind, worker, [f"hydra.launcher.n_jobs={at_once}"])
    if kind not in ("LocalLauncher", "SlurmLauncher"):
        return Launcher(kind, Worker())
    if keys.nodes != 1 or keys.tasks_per_node != 1:
        raise ArgumentError("hydra.launcher.nodes and tasks_per_node must be 1: a job is one task")
    if "%" in str(out):
        raise ArgumentError(f"submitit reads the % in {out} as a pattern; choose another out")
    if is_remote(hydra):
        if not (which("sbatch") and which("srun")):
            raise BackendError("the launcher submitit_slurm needs Slurm's sbatch and srun on PATH")
        return Launcher(kind, Worker(keys.cpus_per_task or _chosen_threads()))
    # submitit would start every job at once.
    at_once = min(batch or max(_cores() // (keys.cpus_per_task or 1), 1), jobs)
    gpus = {"CUDA_VISIBLE_DEVICES": _visible_gpus(keys.gpus_per_node)}
    worker = Worker(keys.cpus_per_task or _threads(at_once), gpus)
    return Launcher(kind, worker, [f"hydra.sweeper.max_batch_size={at_once}"])


def _kind(hydra: Any) -> str:
    return hydra.launcher._target_.rpartition(".")[2]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _chosen_threads() -> int | None:
    return torch.get_num_threads() if os.environ.get("OMP_NUM_THREADS") else None


def _threads(at_once: int) -> int:
    """A job's share of the threads that one job alone would take."""
    return _chosen_threads() or max(min(torch.get_num_threads(), _cores()) // at_once, 1)


def _visible_gpus(count: int | None) -> str | None:
    """Ours, or the first so many. submitit would show none, or the machine's first so many."""
    ours = os.environ.get("CUDA_VISIBLE_DEVICES")
    if count is None:
        return ours
    return ",".join(map(str, range(count)) if ours is None else ours.split(",")[:count])
