"""Fills three gaps in PyTorch 2.14's support for backends in Python. Other backends behave as before.

PyTorch wraps a Python backend's work in a holder, which passes on only `wait` and `get_future`. Its
`is_completed` stays false for good, and `dist.recv` from any rank fails. So the other methods of `dist.Work`
are wrapped: each asks the holder for the work inside, through `get_future`, and calls that if it is goccl's.

`ProcessGroup.split_group` must give None to a rank that is not in the new group, and a Python backend cannot say that.

`dist.shrink_group` registers the new backend as Gloo. DDP then casts it to Gloo's class, and crashes.
"""

import contextlib
import functools
import threading
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch.futures import Future

from .._register import NAME

_METHODS = ("is_completed", "is_success", "exception", "result", "synchronize", "source_rank", "_source_rank")
# A holder has no type of operation, unlike the works of the built-in backends.
_UNKNOWN_OPERATION = 100

NO_FUTURE: Future[Any] = Future()
"""What `get_future` returns when it has only been asked for its work."""


class _Question(threading.local):
    is_open = False
    work: object = None


_question = _Question()


def answer(work: object) -> bool:
    """A work calls this from get_future. It reports whether that call only asks which work a holder has."""
    if _question.is_open:
        _question.work = work
    return _question.is_open


def _inside(holder: Any) -> object:
    is_plain: bool = type(holder) is dist.Work
    if not is_plain or holder._get_op_type() != _UNKNOWN_OPERATION:
        return None
    _question.is_open = True
    try:
        with contextlib.suppress(Exception):  # Another backend's work may have no future.
            holder.get_future()
        return _question.work
    finally:
        _question.is_open, _question.work = False, None


def _forwarding(name: str, original: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(original)
    def method(self: Any) -> Any:
        work = _inside(self)
        return original(self) if work is None else getattr(work, name)()

    return method


def _none_for_outsiders(split_group: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(split_group)
    def method(*args: Any, **kwargs: Any) -> Any:
        group = split_group(*args, **kwargs)
        return None if group is None or group.rank() < 0 else group

    return method


def _typed_as_custom(create_shrunk_group: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(create_shrunk_group)
    def function(backend: Any, *args: Any, **kwargs: Any) -> Any:
        group = create_shrunk_group(backend, *args, **kwargs)
        if backend.name() == NAME:
            for device in dist.Backend.backend_capability[NAME]:
                group._register_backend(torch.device(device), dist.ProcessGroup.BackendType.CUSTOM, backend)
            group._set_default_backend(dist.ProcessGroup.BackendType.CUSTOM)
        return group

    return function


def apply() -> None:
    for name in _METHODS:
        setattr(dist.Work, name, _forwarding(name, getattr(dist.Work, name)))
    dist.ProcessGroup.split_group = _none_for_outsiders(dist.ProcessGroup.split_group)  # type: ignore[method-assign]
    module = dist.distributed_c10d
    if hasattr(module, "_create_shrunk_process_group"):  # A later release may lack it.
        module._create_shrunk_process_group = _typed_as_custom(module._create_shrunk_process_group)
