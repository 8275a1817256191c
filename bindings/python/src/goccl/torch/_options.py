"""Reads PyTorch's options: timeouts, reductions, and the arguments of the short forms."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor

from .._calls import MadeOp
from .._handle import Handle, Params
from .._library import load
from .._spec import Op
from ._tensors import TORCH_ELEMENTS, Staging

c10d: Any = torch._C._distributed_c10d

_RENAMED = {"PRODUCT": "PROD", "BAND": "BITAND", "BOR": "BITOR", "BXOR": "BITXOR"}
# By a ReduceOp's hash, which is its number and much quicker to read than its name.
OPS_BY_HASH = {
    int(op): Op[_RENAMED.get(name, name)]
    for name, op in c10d.ReduceOp.RedOpType.__members__.items()
    if _RENAMED.get(name, name) in Op.__members__
}
NO_TIME = timedelta()
_FIELDS = {"op": "reduceOp", "root": "rootRank", "timeout": "timeout"}
# The backend stands in for Gloo. NCCL's and HCCL's variables are meant for the real libraries beside it.
_LIKE_GLOO: Params = {"GOCCL_ALIASES": "GLOO"}


def seconds(timeout: timedelta | None) -> float | None:
    """PyTorch writes "no limit" as None, 0 or -1 ms."""
    if timeout is None or timeout <= NO_TIME:
        return None
    # total_seconds crashes Python 3.13 in a finalizer that runs at exit.
    return 86400 * timeout.days + timeout.seconds + timeout.microseconds / 1e6


def params_of(pg_options: object) -> Params:
    if isinstance(pg_options, Mapping):
        return {**_LIKE_GLOO, **pg_options}
    if pg_options is None or isinstance(pg_options, c10d.Backend.Options):  # They may be Gloo's, or those of NCCL beside it.
        return _LIKE_GLOO
    raise TypeError(f'goccl: pg_options is a {type(pg_options).__name__}, not a dict such as {{"GOCCL_ALGO": "Ring"}}')


def options_of(kind: Any, args: tuple[Any, ...], kwargs: dict[str, Any], *fields: str) -> Any:
    """Return the options that were passed, or make them from the arguments of a short form."""
    given = args[0] if args and args[0] is not None else kwargs.get("opts")
    if type(given) is kind or hasattr(given, "asyncOp"):
        return given
    options = kind()
    for name, value in (*zip((*fields, "timeout"), args, strict=False), *kwargs.items()):
        if value is not None:
            setattr(options, _FIELDS[name], value)
    return options


def op_of(options: Any) -> Op | None:
    """Return None for PREMUL_SUM, which is not one of the spec's ops."""
    return OPS_BY_HASH.get(hash(options.reduceOp))


def reduction_of(options: Any, comm: Handle, tensor: Tensor, staging: Staging) -> Op | MadeOp:
    """Return the op for a tensor. It lasts as long as the call's staging."""
    op = op_of(options)
    if op is not None:
        return op
    kind, factor = options.reduceOp.__getstate__()
    if kind != int(c10d.ReduceOp.PREMUL_SUM) or factor is None:
        raise ValueError(f"goccl: {options.reduceOp.op} is not supported, or has no factor")
    scaling = _scaling(comm, factor, tensor.dtype)
    staging.held.append(scaling)
    return scaling


def _scaling(comm: Handle, factor: float | Tensor, dtype: torch.dtype) -> MadeOp:
    """Return the op for PREMUL_SUM. As in NCCL, the factor is first rounded to the tensor's dtype."""
    if not dtype.is_floating_point or dtype not in TORCH_ELEMENTS:
        raise ValueError(f"goccl: PREMUL_SUM is not an op for {str(dtype).removeprefix('torch.')}")
    scalar = torch.tensor(float(factor), dtype=dtype, device="cpu")
    return MadeOp(comm.value, load().gocclRedOpCreatePreMulSum, scalar.data_ptr(), TORCH_ELEMENTS[dtype].type)
