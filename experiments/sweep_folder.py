"""The folder through which a sweep and its jobs talk, since they may share nothing but files."""

import shutil
import sys
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stillray.render.io.files import blaming


def job_name(number: int | str, values: Sequence[str] = ()) -> str:
    """The name of a job's folder, followed by any swept values, as in `job-1 (spp=4)`."""
    return f"job-{number} ({' '.join(values)})" if values else f"job-{number}"


@dataclass(frozen=True)
class SweepFolder:
    """Each job's logs and outcome, and a file that exists for as long as jobs should run."""

    path: Path
    token: str = field(default_factory=lambda: f"running-{uuid.uuid4().hex}")

    def start(self) -> None:
        """Clear the last sweep's files, which stops any jobs that it left behind."""
        shutil.rmtree(self.path, ignore_errors=True)
        with blaming(f"{self.path} cannot be written"):
            self.path.mkdir(parents=True, exist_ok=True)
            (self.path / self.token).touch()

    def stop(self) -> None:
        (self.path / self.token).unlink(missing_ok=True)

    def is_stopped(self) -> bool:
        return not (self.path / self.token).exists()

    def file(self, number: int, suffix: str) -> Path:
        """A job's standard output, "out", or its standard error, "err"."""
        return self.path / f"{job_name(number)}.{suffix}"

    def record(self, number: int, has_passed: bool) -> None:
        self.file(number, "passed" if has_passed else "failed").touch()

    def jobs(self, suffix: str) -> set[int]:
        """Those that have "passed", have "failed", or have begun to write "out" in a worker."""
        files = self.path.glob(f"{job_name('*')}.{suffix}")
        return {int(file.stem.removeprefix(job_name(""))) for file in files}

    def ended(self) -> set[int]:
        return self.jobs("passed") | self.jobs("failed")

    def show(self, number: int) -> None:
        """Print what a worker's job printed."""
        for suffix, stream in (("out", sys.stdout), ("err", sys.stderr)):
            text = self.file(number, suffix).read_text("utf-8", "replace")
            print(text, end="", file=stream, flush=True)
