"""What the backend "goccl" has beyond Gloo. Importing this also registers it, where PyTorch's autoloading is off."""

import math
from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import GradBucket

from .._register import register as _register
from ._eager import eager as _eager
from ._group import ProcessGroup as _ProcessGroup

__all__ = ["alloc", "average_hook", "live"]

_register()


def _ours(group: dist.ProcessGroup | None) -> _ProcessGroup:
    group = dist.group.WORLD if group is None else group
    if not isinstance(group, _ProcessGroup):
        raise ValueError('goccl: this needs a process group of the backend "goccl" that this rank is in')
    return group


@_eager
def alloc(shape: int | Sequence[int], dtype: torch.dtype | None = None, group: dist.ProcessGroup | None = None) -> torch.Tensor:
    """Return a zeroed tensor that ranks on this host use without a copy, in any group.

    Each holds a file descriptor until its last view is gone, so make a few large ones and slice them.
    """
    model = torch.empty((shape,) if isinstance(shape, int) else shape, dtype=dtype, device="meta")
    memory = _ours(group)._collectives.alloc(math.prod(model.shape) * model.element_size())
    if not memory:
        return torch.empty_like(model, device="cpu")
    return torch.frombuffer(memory, dtype=model.dtype).view(model.shape)


@_eager
def live(group: dist.ProcessGroup | None = None) -> list[int]:
    """Return the group's ranks that took part in its last collective. Only with recovery on may that be fewer than all."""
    return _ours(group)._collectives.live()


@_eager
def average_hook(group: dist.ProcessGroup | None, bucket: GradBucket) -> torch.futures.Future[torch.Tensor]:
    """A DDP communication hook that divides gradients by the number of live ranks, where DDP would use the group's size."""
    options = dist.AllreduceOptions()
    options.reduceOp = dist.ReduceOp(dist.ReduceOp.AVG)
    options.asyncOp = True
    work = _ours(group).allreduce([bucket.buffer()], options)
    assert work is not None
    return work.get_future().then(lambda done: done.value()[0])
