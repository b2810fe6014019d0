"""Stillray: a differentiable path tracer and denoiser laboratory in PyTorch."""

from stillray.errors import ArgumentError, BackendError, FileError, StillrayError, StillrayWarning

__all__ = ["ArgumentError", "BackendError", "FileError", "StillrayError", "StillrayWarning"]
