"""Lets a program reach all methods of a work that has come through the dispatcher.

PyTorch 2.14 wraps a Python backend's work in a holder, which passes on only `wait` and `get_future`. Its
`is_completed` stays false for good, and `dist.recv` from any rank fails. So the other methods of `dist.Work`
are wrapped: each asks the holder for the work inside, through `get_future`, and calls that if it is goccl's.
"""

import contextlib
import functools
import threading
from collections.abc import Callable
from typing import Any

import torch.distributed as dist
from torch.futures import Future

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
    if type(holder) is not dist.Work or holder._get_op_type() != _UNKNOWN_OPERATION:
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


@functools.cache
def forward_methods() -> None:
    for name in _METHODS:
        setattr(dist.Work, name, _forwarding(name, getattr(dist.Work, name)))
