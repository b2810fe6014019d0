"""What a job needs around it in a launcher's worker: its threads, GPUs, logs, and a way to stop."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, field

import torch

from stillray.experiments.sweep_folder import SweepFolder

GRACE_SECONDS = 5.0
"""How long a stopped job has to remove its unfinished files."""

_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Worker:
    """The resources of each job."""

    threads: int | None = None
    """None takes the cores that Slurm gave the job."""
    environment: dict[str, str | None] = field(default_factory=dict)
    """Variables to set or, where None, to unset."""

    @contextmanager
    def running(self, folder: SweepFolder, number: int) -> Iterator[None]:
        """Send what the block prints to the job's logs, and end it if the sweep stops."""
        self._take_resources()
        with (
            folder.file(number, "err").open("w", 1, "utf-8", "backslashreplace") as errors,
            folder.file(number, "out").open("w", 1, "utf-8", "backslashreplace") as results,
            redirect_stderr(errors),
            redirect_stdout(results),
            _stopping_with(folder),
        ):
            yield

    def _take_resources(self) -> None:
        for name, value in self.environment.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})
        if threads := self.threads or int(os.environ.get("SLURM_CPUS_ON_NODE", 0)):
            os.environ["OMP_NUM_THREADS"] = str(threads)  # for the processes that the job starts
            torch.set_num_threads(threads)
        # joblib leaves a start method of its own, which a job's child processes would not know.
        multiprocessing.set_start_method(None, force=True)


def kill_children() -> None:
    """End the processes that this one started through `multiprocessing` or joblib."""
    for child in multiprocessing.active_children():
        if child.pid:
            with suppress(ProcessLookupError):
                os.kill(child.pid, signal.SIGKILL)  # joblib's have no working `kill`


@contextmanager
def _stopping_with(folder: SweepFolder) -> Iterator[None]:
    """Interrupt the block once the sweep stops, by SIGALRM, which no launcher uses."""
    has_ended = threading.Event()

    def interrupt(*_: object) -> None:
        if not has_ended.is_set():
            raise KeyboardInterrupt

    def watch(job_thread: int) -> None:
        while not folder.is_stopped():
            if has_ended.wait(_POLL_SECONDS):
                return
        signal.pthread_kill(job_thread, signal.SIGALRM)
        kill_children()
        if not has_ended.wait(GRACE_SECONDS):  # native code hears no signal
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the sweep's to answer
    signal.signal(signal.SIGALRM, interrupt)
    threading.Thread(target=watch, args=[threading.get_ident()], daemon=True).start()
    try:
        yield
    except KeyboardInterrupt:
        pass  # a launcher would print it
    finally:
        has_ended.set()
