"""What surrounds every call that PyTorch makes of the backend."""

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch.autograd import profiler

from .._library import Error
from .._register import NAME, release

__all__ = ["HAS_BACKEND", "entry", "is_tracing", "profiler", "span_in_profile"]

HAS_BACKEND = release() >= (2, 14)
"""Python code can be a Backend. Before that, its calls skip the dispatcher, and so no tracer sees them."""

_Method = TypeVar("_Method", bound=Callable[..., Any])
_C: Any = torch._C


def entry(name: str, is_receive: bool = False) -> Callable[[_Method], _Method]:
    """Count a method's calls, show them in the profiler, and tell the other ranks of an exception that the library has not seen.

    In a receive, an exception such as KeyboardInterrupt ends only that call.
    """
    causes = (TypeError, ValueError) if is_receive else BaseException

    def decorate(method: _Method) -> _Method:
        @functools.wraps(method)
        def wrapper(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            try:
                if not HAS_BACKEND and is_tracing():
                    raise RuntimeError(f"goccl: a traced program would lose this {name}: use the functional collectives")
                self.sequence += 1
                if not profiler._is_profiler_enabled:
                    return method(self, *args, **kwargs)
                with span_in_profile(name, list(_tensors_in(args))):
                    return method(self, *args, **kwargs)
            except Error:
                raise
            except causes as error:
                self.connection.refuse(error)
                raise

        return cast(_Method, wrapper)

    return decorate


def span_in_profile(name: str, tensors: list[Tensor]) -> AbstractContextManager[None]:
    return cast(AbstractContextManager[None], _C._profiler._RecordFunctionFast(f"{NAME}:{name}", tensors))


def _tensors_in(argument: object) -> Iterator[Tensor]:
    if isinstance(argument, Tensor):
        yield argument
    elif isinstance(argument, list | tuple):
        for item in argument:
            yield from _tensors_in(item)


def is_tracing() -> bool:
    """Report whether torch.jit.trace or make_fx is recording this thread's calls."""
    return bool(_C._is_tracing() or _C._len_torch_dispatch_stack() and _C._get_dispatch_mode(_C._TorchDispatchModeKey.PROXY))
