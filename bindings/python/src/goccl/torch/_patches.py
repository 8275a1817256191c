"""Fills four gaps in PyTorch 2.14's support for backends in Python. Other backends behave as before.

PyTorch wraps a Python backend's work in a holder, which passes on only `wait` and `get_future`. Its
`is_completed` stays false for good, and `dist.recv` from any rank fails. So the other methods of `dist.Work`
are wrapped: each asks the holder for the work inside, through `get_future`, and calls that if it is goccl's.

`ProcessGroup.split_group` must give None to a rank that is not in the new group, and a Python backend cannot say that.

`dist.shrink_group` registers the new backend as Gloo. DDP then casts it to Gloo's class, and crashes.
It also lists the wrong global ranks for the new group.

The dispatcher passes a backend a copy of a lazily negated or conjugated view, and never copies the result back.
"""

import contextlib
import functools
import threading
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch.futures import Future
from torch.utils._pytree import tree_leaves, tree_map_only

from .._register import NAME

_METHODS = ("is_completed", "is_success", "exception", "result", "synchronize", "source_rank", "_source_rank")
# A holder has no type of operation, unlike the works of the built-in backends.
_UNKNOWN_OPERATION = 100

# Kernels stay registered for as long as this object lasts.
_kernels = torch.library.Library("c10d", "IMPL")

UNUSED_FUTURE: Future[Any] = Future()


class _Unwrapping(threading.local):
    """While `is_on` is set, goccl's get_future only stores its work here, and returns UNUSED_FUTURE."""

    is_on = False
    work: object = None


unwrapping = _Unwrapping()


def _inside(holder: Any) -> object:
    is_plain: bool = type(holder) is dist.Work
    if not is_plain or holder._get_op_type() != _UNKNOWN_OPERATION:
        return None
    unwrapping.is_on = True
    try:
        with contextlib.suppress(Exception):  # Another backend's work may have no future.
            holder.get_future()
        return unwrapping.work
    finally:
        unwrapping.is_on, unwrapping.work = False, None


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


def _repairing(finalize_shrunk_group: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(finalize_shrunk_group)
    def function(old: Any, excluded: set[int], backend: Any) -> Any:
        if backend.name() != NAME:
            return finalize_shrunk_group(old, excluded, backend)
        parent = old["process_group"]
        devices = [device for device in parent._device_types if parent._get_backend(device).name() == NAME]
        members = [member for rank, member in enumerate(dist.get_process_group_ranks(parent)) if rank not in excluded]
        group = finalize_shrunk_group(old, excluded, backend)
        for device in devices:
            group._register_backend(device, dist.ProcessGroup.BackendType.CUSTOM, backend)
        group._set_default_backend(dist.ProcessGroup.BackendType.CUSTOM)
        global_ranks = range(len(members)) if old["is_default_group"] else members
        dist.distributed_c10d._world.pg_group_ranks[group] = {member: rank for rank, member in enumerate(global_ranks)}
        return group

    return function


def _passing_views(operator: Any, key: Any, resolve: Callable[[torch.Tensor], torch.Tensor]) -> Callable[..., Any]:
    """Return an operator's kernel for the lazy views of a dispatch key. goccl gets those as they are, and others get copies."""
    names = [argument.name for argument in operator._schema.arguments]

    def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
        group = dist.ProcessGroup.unbox(args[names.index("process_group")])
        device = next(leaf.device for leaf in tree_leaves(args) if isinstance(leaf, torch.Tensor))
        has_backend = torch.device(device.type) in group._device_types  # A meta tensor has none.
        if not has_backend or group._get_backend(device).name() != NAME:
            args = tree_map_only(torch.Tensor, resolve, args)
        return operator.redispatch(keys & torch._C._dispatch_keyset_full_after(key), *args, **kwargs)

    return kernel


def _pass_views() -> None:
    resolvers = {"Negative": torch.Tensor.resolve_neg, "Conjugate": torch.Tensor.resolve_conj}
    for full_name in torch._C._dispatch_get_all_op_names():
        namespace, _, name = full_name.partition("::")
        # The operators that write a tensor end with an underscore.
        if namespace == "c10d" and name.endswith("_"):
            operator = getattr(torch.ops.c10d, name).default
            for key, resolve in resolvers.items():
                kernel = _passing_views(operator, getattr(torch._C.DispatchKey, key), resolve)
                _kernels.impl(name, kernel, key, with_keyset=True)


def apply() -> None:
    _pass_views()
    for name in _METHODS:
        setattr(dist.Work, name, _forwarding(name, getattr(dist.Work, name)))
    dist.ProcessGroup.split_group = _none_for_outsiders(dist.ProcessGroup.split_group)  # type: ignore[method-assign]
    module = dist.distributed_c10d
    if hasattr(module, "_finalize_shrunk_group"):  # A later release may lack it.
        module._finalize_shrunk_group = _repairing(module._finalize_shrunk_group)
