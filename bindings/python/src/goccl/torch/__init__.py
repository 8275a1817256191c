"""Extras for the PyTorch backend "goccl": shared tensors, and training on after a rank has died.

PyTorch finds the backend by itself. With TORCH_DEVICE_BACKEND_AUTOLOAD=0, importing this module
registers it. docs/pytorch.md is the introduction; these are the details.

Shared memory: `average_hook` moves a DDP gradient bucket of 1 to 256 MiB to shared memory, if
PyTorch can swap a storage's memory, as 2.8 cannot. A forked child, such as a DataLoader's
worker, gets a private copy of the buckets as they were at the fork. Workers that are forked
between the same two steps share that copy until they write to it. A tensor from `alloc` is
not copied: the child shares it with its parent, as after `share_memory_`.

Security: a group's secret passes through PyTorch's store encrypted, so reading the store does not
reveal it. Writing to the store during init lets a process take a rank's place. A group on one
host listens only on loopback, although PyTorch's own TCPStore may not.

Limits, besides those in docs/pytorch.md:

- PowerSGD's hook needs a bucket_cap_mb that holds the whole model. With several buckets it issues
  collectives in a different order on each rank, which goccl reports as a mismatch.
- Ctrl-C ends init, blocking calls, Work.wait and DDP's backward, but not PyTorch's Future.wait.
- An argument that torch.distributed rejects before it calls the backend raises only on that rank.
- Accelerate adopts a goccl group that exists already, but its state still says "gloo".
"""

import math
from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import GradBucket

from .._register import register as _register
from . import _buckets
from ._collectives import Collectives as _Collectives
from ._create import backend_of as _backend_of
from ._eager import eager as _eager
from ._elastic import Elastic

__all__ = ["Elastic", "alloc", "average_hook", "live"]

_register()


def _ours(group: dist.ProcessGroup | None) -> _Collectives:
    backend = _backend_of(dist.group.WORLD if group is None else group)
    if backend is None:
        raise ValueError('goccl: this needs a process group of the backend "goccl" that this rank is in')
    return backend


@_eager
def alloc(shape: int | Sequence[int], dtype: torch.dtype | None = None, group: dist.ProcessGroup | None = None) -> torch.Tensor:
    """Return a zeroed tensor in shared memory, which saves a copy between ranks on one host. It works in any group.

    Each tensor holds a file descriptor until its last view is gone, so make a few large ones and slice them.
    """
    model = torch.empty((shape,) if isinstance(shape, int) else shape, dtype=dtype, device="meta")
    memory = _ours(group).connection.collectives.alloc(math.prod(model.shape) * model.element_size())
    if not memory:
        return torch.empty_like(model, device="cpu")
    return torch.frombuffer(memory, dtype=model.dtype).view(model.shape)


@_eager
def live(group: dist.ProcessGroup | None = None) -> list[int]:
    """Return the group's ranks that took part in its last collective. With recovery on, dead ranks are missing."""
    return _ours(group).connection.collectives.live()


@_eager
def average_hook(group: dist.ProcessGroup | None, bucket: GradBucket) -> torch.futures.Future[torch.Tensor]:
    """A DDP communication hook that divides gradients by the number of live ranks, where DDP would use the group's size."""
    _buckets.adopt(_ours(group).connection.collectives, bucket.buffer())
    work = dist.all_reduce(bucket.buffer(), dist.ReduceOp.AVG, group, async_op=True)
    return work.get_future().then(lambda done: done.value()[0])
