"""All-reduce of a sparse tensor: every rank gathers all entries, and adds them up in rank order."""

import statistics

import torch
from torch import Tensor

from .._handle import Handle
from .._library import Error
from .._spec import Code, Op
from ._tensors import Staging


class _ShapeMismatch(Error, ValueError):
    """All ranks raise this alike, so none has to tell the others."""


def _gather(comm: Handle, rows: Tensor, counts: list[int]) -> Tensor:
    whole, staging = rows.new_empty((sum(counts), *rows.shape[1:])), Staging(through_host=True)
    width = rows.shape[1:].numel()
    comm.run([comm.calls.all_gather(staging.write(whole), staging.read(rows), [count * width for count in counts])])
    staging.finish()
    return whole


def _outside_majority(shapes: list[list[int]]) -> list[int]:
    """Return the ranks that do not have the commonest shape, or all on a tie."""
    commonest = statistics.multimode(map(tuple, shapes))
    return [rank for rank, shape in enumerate(shapes) if [tuple(shape)] != commonest]


@torch.no_grad()
def all_reduce(comm: Handle, tensor: Tensor, op: Op | None) -> None:
    if op not in (Op.SUM, Op.AVG):
        raise ValueError(f"goccl: {'PREMUL_SUM' if op is None else op.name} is not an op for a sparse tensor")
    own = tensor.coalesce()
    form = torch.tensor([[own.values().shape[0], own.sparse_dim(), *own.shape]], device="cpu")
    forms = _gather(comm, form, [1] * comm.size).tolist()
    for rank, other in enumerate(forms):
        if other[1:] != forms[0][1:]:
            message = f"goccl: rank {rank} has the sparse dimensions and shape {other[1:]}, and rank 0 {forms[0][1:]}"
            raise _ShapeMismatch(message, Code.MISMATCH, _outside_majority([other[1:] for other in forms]))
    counts = [other[0] for other in forms]
    indices, values = _gather(comm, own.indices().t(), counts), _gather(comm, own.values(), counts)
    total = torch.sparse_coo_tensor(indices.t(), values, own.shape, check_invariants=False).coalesce()
    tensor.copy_(total if op is Op.SUM else total / comm.size)
    if tensor.is_cuda:
        torch.cuda.current_stream(tensor.device).synchronize()  # The call's work has ended at once, for any stream.
