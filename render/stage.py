"""Stages: pure functions of tensors that run eagerly, or compiled inside `compiled()`."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

import torch

from stillray.errors import BackendError
from stillray.render.records import tensors_of

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_compiling: ContextVar[bool] = ContextVar("compiling", default=False)

_INDUCTOR_OPTIONS: dict[str, Any] = {
    "max_fusion_size": 4096,  # a stage is one kernel
    "assert_indirect_indexing": False,  # scenes' indices are checked once a render
    "size_asserts": False,  # the guards have just checked the same
}


def stage(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark a function as one unit of compilation. Its first argument has one row an item."""

    @functools.cache
    def compiled_function() -> Callable[Arguments, Result]:
        return torch.compile(function, fullgraph=True, dynamic=True, options=_INDUCTOR_OPTIONS)

    @functools.wraps(function)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        # Sizes 0 and 1 would each compile anew.
        if _compiling.get() and len(tensors_of(args[0])[0]) > 1:
            return compiled_function()(*args, **kwargs)
        return function(*args, **kwargs)

    return run


@contextmanager
def compiled(enabled: bool = True) -> Iterator[None]:
    """Run stages compiled, if `enabled`. Only a new set of scene features compiles again."""
    if not enabled:
        yield
        return
    # These imports take seconds, so eager renders do without them.
    from torch._dynamo import config as dynamo
    from torch._dynamo.exc import BackendCompilerFailed
    from torch.fx.experimental import _config as shapes

    token = _compiling.set(True)
    try:
        with (
            dynamo.patch(specialize_int=True, specialize_float=True, recompile_limit=64),
            shapes.patch(use_duck_shape=False),  # sizes that happen to be equal stay apart
        ):
            yield
    except BackendCompilerFailed as error:
        cause = str(error).splitlines()[0]
        raise BackendError(
            f"torch.compile failed ({cause}); compile=False runs without it"
        ) from error
    finally:
        _compiling.reset(token)
