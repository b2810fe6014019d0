"""Errors and warnings as single lines."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from stillray.errors import StillrayError, StillrayWarning

_INTERRUPTED = 130  # what a shell reports for Ctrl-C


@contextmanager
def plain_failures() -> Iterator[None]:
    """Print warnings and failures as one line each, and exit on a failure.

    STILLRAY_TRACEBACK=1 lets exceptions through, for debugging.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("default", StillrayWarning)
        warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
        try:
            yield
        except KeyboardInterrupt:
            _say("interrupted")
            sys.exit(_INTERRUPTED)
        except Exception as error:
            if os.environ.get("STILLRAY_TRACEBACK") == "1":
                raise
            _say(f"error: {_cause(error)}")
            sys.exit(1)


def _cause(error: BaseException) -> str:
    """Our own message if one lies under a library's wrapping; else the library's, in short."""
    chain = [error]
    while chain[-1].__cause__ not in (None, *chain):
        chain.append(chain[-1].__cause__)  # type: ignore[arg-type]
    if ours := [link for link in chain if isinstance(link, StillrayError)]:
        return str(ours[0])
    message = str(error).split("Config search path")[0].split("full_key:")[0]
    if type(error).__module__.startswith(("hydra", "omegaconf", "yaml")):
        return message
    return f"{type(error).__name__}: {message} (STILLRAY_TRACEBACK=1 shows where)"


def _say(message: str) -> None:
    print("stillray:", *(line.strip() for line in message.strip().splitlines()), file=sys.stderr)
