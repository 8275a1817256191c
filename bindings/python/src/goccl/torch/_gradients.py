"""Keeps the loss of a rank from shrinking gradients.

DDP and its stock hooks divide by the group's size, and then sum. If recovery leaves a rank out of that sum, the
result is no longer the mean. A backend cannot tell what the caller has divided by, so it fails the step.
"""

import functools
import threading
from collections.abc import Callable

import torch
from torch import Tensor

from .._handle import Handle
from .._library import Error
from .._spec import Code


class _Thread(threading.local):
    continues_backward = False


_thread = _Thread()


def in_backward() -> bool:
    """Report whether this thread runs a backward pass, or the callbacks of a future that one has asked for."""
    return torch._C._current_graph_task_id() != -1 or _thread.continues_backward


def continue_backward(function: Callable[[], None]) -> None:
    """Call a function as a part of a backward pass, on any thread."""
    before, _thread.continues_backward = _thread.continues_backward, True
    try:
        function()
    finally:
        _thread.continues_backward = before


def gradient_check(comm: Handle, tensors: list[Tensor]) -> Callable[[list[int]], None] | None:
    """Return the check of a sum's live ranks, or None unless it is one of floats in a backward pass, with recovery on."""
    if comm.recovers and in_backward() and any(tensor.is_floating_point() or tensor.is_complex() for tensor in tensors):
        return functools.partial(_require_all, comm.size)
    return None


def _require_all(size: int, live: list[int]) -> None:
    lost = sorted(set(range(size)) - set(live))
    if lost:
        raise Error(
            f"goccl: this sum of gradients lacks {'rank' if len(lost) == 1 else 'ranks'} {', '.join(map(str, lost))}, "
            f"so it would be {len(live)}/{size} of the mean: call model.register_comm_hook(None, goccl.torch.average_hook), "
            "or use ReduceOp.AVG in your own hook [rank-failed]",
            Code.RANK_FAILED,
            lost,
        )
