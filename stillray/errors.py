"""What Stillray raises and warns of. Each message names the file or argument, and the cause."""

import warnings


class StillrayError(Exception):
    """The base of every error that Stillray raises on purpose."""


class ArgumentError(StillrayError, ValueError):
    """An argument, a config value or a scene tensor is not one that Stillray can use."""


class FileError(StillrayError):
    """A file is missing, malformed, too large, or cannot be written."""


class BackendError(StillrayError):
    """A device, a ray back end, a compiler or an optional package could not be started."""


class StillrayWarning(UserWarning):
    """Something was dropped, approximated or supplied, and the work went on."""


def warn(message: str) -> None:
    """Issue a `StillrayWarning`. Python shows each distinct message once."""
    warnings.warn(message, StillrayWarning, stacklevel=2)
