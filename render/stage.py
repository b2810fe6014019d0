"""Stages: pure functions of tensors that run eagerly, or compiled inside `compiled()`."""

import functools
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor

from stillray.errors import BackendError
from stillray.render.records import flatten, map_tensors, unflatten

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_compiling: ContextVar[bool] = ContextVar("compiling", default=False)
_programs: dict[Hashable, Callable[[list[Tensor]], Any]] = {}

_INDUCTOR_OPTIONS: dict[str, Any] = {
    "max_fusion_size": 4096,  # a stage is one kernel
    "assert_indirect_indexing": False,  # scenes' indices are checked once a render
    "size_asserts": False,  # the guards have just checked the same
    "cpp.enable_loop_tail_vec": False,  # a scalar tail compiles far sooner
}


def stage(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark a function as one unit of compilation. Its first argument has one row an item.

    It takes and returns records of tensors. It may branch on anything but a tensor's values and
    length: it is compiled once for each layout of its arguments, and each set of them that wants
    gradients.
    """

    @functools.wraps(function)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if _compiling.get():
            tensors: list[Tensor] = []
            layout = flatten((args, kwargs), tensors)
            if len(tensors[0]) > 1:  # sizes 0 and 1 would each compile anew
                wanted = tuple(t.requires_grad for t in tensors) if torch.is_grad_enabled() else ()
                key = function, layout, any(wanted) and wanted
                if key not in _programs:
                    _programs[key] = _compile(function, layout)
                with torch.set_grad_enabled(any(wanted)):
                    return _programs[key](tensors)
        return function(*args, **kwargs)

    return run


def _compile(function: Callable[..., Result], layout: Hashable) -> Callable[[list[Tensor]], Result]:
    """Dynamo sees one opaque call on flat tensors, since it cannot follow `Vec3`'s operators."""
    result_layout: Hashable = None

    @torch.compiler.allow_in_graph
    def flat(*tensors: Tensor) -> list[Tensor]:
        nonlocal result_layout
        args, kwargs = unflatten(layout, iter(tensors))
        results: list[Tensor] = []
        result_layout = flatten(function(*args, **kwargs), results)
        return results

    def entry(*tensors: Tensor) -> list[Tensor]:
        return flat(*tensors)

    # Dynamo files what it compiles under the code object, which closures would share.
    entry.__code__ = entry.__code__.replace(co_name=function.__name__)
    program = torch.compile(entry, fullgraph=True, dynamic=True, options=_INDUCTOR_OPTIONS)

    def call(tensors: list[Tensor]) -> Result:
        results = program(*tensors)
        return unflatten(result_layout, iter(results))

    return call


def attached(record: Result) -> Result:
    """Constants that want a gradient if one is being compiled, as their likes do at later bounces.

    Then one program serves every bounce.
    """
    if not (is_compiling() and torch.is_grad_enabled()):
        return record
    return map_tensors(Tensor.requires_grad_, record)


def is_compiling() -> bool:
    """Whether this code runs inside `compiled()`."""
    return _compiling.get()


@contextmanager
def compiled(enabled: bool = True) -> Iterator[None]:
    """Run stages compiled, if `enabled`. Only a new set of scene features compiles again."""
    if not enabled:
        yield
        return
    # These imports take seconds, so eager renders do without them.
    from torch._dynamo.exc import BackendCompilerFailed
    from torch.fx.experimental import _config as shapes

    token = _compiling.set(True)
    try:
        # Sizes that happen to be equal must stay apart.
        with shapes.patch(use_duck_shape=False):  # type: ignore[attr-defined]
            yield
    except BackendCompilerFailed as error:
        cause = str(error).splitlines()[0]
        raise BackendError(
            f"torch.compile failed ({cause}); compile=False runs without it"
        ) from error
    finally:
        _compiling.reset(token)
