"""Moves DDP's gradient buckets into memory that ranks on one host use without a copy."""

import weakref

import torch
from torch import Tensor

from .._handle import Handle
from .._library import Error, load

# A smaller bucket gains too little for its descriptor. A larger one is likely DDP's
# first, which has all gradients and lasts one step: it is not worth holding twice.
_SIZES = range(1 << 20, (256 << 20) + 1)

_seen: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()


def adopt(comm: Handle, tensor: Tensor) -> None:
    """Give a bucket new memory, as share_memory_ would. All its views follow."""
    if comm.size == 1 or tensor.nbytes not in _SIZES or not tensor.is_cpu:
        return
    storage = tensor.untyped_storage()
    if storage in _seen:
        load().pythonReleaseSnapshots()  # The buckets have changed, so no later fork can use them.
        return
    # A storage that NumPy has a view of is not resizable.
    if storage.nbytes() != tensor.nbytes or not storage.resizable() or storage.is_shared():
        return
    _seen.add(storage)
    try:
        swap = storage._swap_data_ptr_  # type: ignore[attr-defined]
        shared = torch.frombuffer(comm.alloc(tensor.nbytes), dtype=torch.uint8).untyped_storage()
    except (AttributeError, Error):
        return  # an older PyTorch, or no memory or descriptors: the bucket works where it is
    # The program did not ask for shared memory, so a forked child must not share it.
    if load().pythonCopyOnFork(shared.data_ptr(), tensor.nbytes) != 0:
        return
    shared.copy_(storage)
    swap(shared)
