"""Timers of single torch.distributed calls on float32 tensors.

The input is rewritten before each call and the output is checked after it, outside the timed region.
"""

import time
from collections.abc import Callable

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from bench_timing import Timer

# PyTorch 2.8 has these calls only under their older names.
all_gather_single = getattr(dist, "all_gather_single", None) or dist.all_gather_into_tensor
reduce_scatter_single = getattr(dist, "reduce_scatter_single", None) or dist.reduce_scatter_tensor


def synchronizer(device: str) -> Callable[[], None]:
    return (lambda: None) if device == "cpu" else torch.cuda.synchronize


def _expect(tensor: torch.Tensor, value: float) -> None:
    least, greatest = tensor.aminmax()
    if least != value or greatest != value:
        raise AssertionError(f"the result has values from {least} to {greatest}, and should have only {value}")


def _sum_of_ranks(group: dist.ProcessGroup) -> int:
    """Return the result of a sum to which each rank gives its number plus 1."""
    return group.size() * (group.size() + 1) // 2


def _timed(call: Callable[[], object]) -> float:
    dist.barrier()
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def all_reduce(group: dist.ProcessGroup, nbytes: int, device: str = "cpu") -> Timer:
    tensor = torch.empty(nbytes // 4, device=device)
    synchronize = synchronizer(device)

    def call() -> None:
        dist.all_reduce(tensor, group=group)
        synchronize()

    def timer() -> float:
        tensor.fill_(group.rank() + 1)
        synchronize()
        took = _timed(call)
        _expect(tensor, _sum_of_ranks(group))
        return took

    return timer


def async_all_reduce(group: dist.ProcessGroup, nbytes: int) -> Timer:
    tensor = torch.empty(nbytes // 4)

    def timer() -> float:
        tensor.fill_(group.rank() + 1)
        took = _timed(lambda: dist.all_reduce(tensor, group=group, async_op=True).wait())
        _expect(tensor, _sum_of_ranks(group))
        return took

    return timer


def functional_all_reduce(group: dist.ProcessGroup, nbytes: int) -> Timer:
    tensor = torch.empty(nbytes // 4)

    def timer() -> float:
        results: list[torch.Tensor] = []
        tensor.fill_(group.rank() + 1)
        took = _timed(lambda: results.append(functional.all_reduce(tensor, "sum", group).wait()))
        _expect(results[0], _sum_of_ranks(group))
        return took

    return timer


def round_trip(group: dist.ProcessGroup, nbytes: int) -> Timer:
    """Rank 0 sends a message to rank 1, which sends it back. Other ranks do nothing."""
    outgoing = torch.empty(nbytes // 4)
    incoming = torch.empty(nbytes // 4)
    rank = group.rank()

    def call() -> None:
        if rank == 0:
            dist.send(outgoing, 1, group)
            dist.recv(incoming, 1, group)
        elif rank == 1:
            dist.recv(incoming, 0, group)
            dist.send(incoming, 0, group)

    def timer() -> float:
        outgoing.fill_(1)
        incoming.zero_()
        took = _timed(call)
        _expect(incoming, 1 if rank < 2 else 0)
        return took

    return timer


def new_group(backend: str) -> Timer:
    """The time includes a first barrier, in which a backend that connects lazily has to connect."""

    def timer() -> float:
        dist.barrier()
        began = time.perf_counter()
        group = dist.new_group(backend=backend)
        dist.barrier(group)
        took = time.perf_counter() - began
        all_reduce(group, 8)()
        dist.barrier()
        dist.destroy_process_group(group)
        return took

    return timer


class _Blocks:
    """A block of `nbytes` for each rank, either in tensors of their own or as parts of a single tensor."""

    def __init__(self, group: dist.ProcessGroup, nbytes: int, single: bool) -> None:
        self.argument: torch.Tensor | list[torch.Tensor]
        if single:
            self.argument = torch.empty(group.size() * nbytes // 4)
            self._blocks = list(self.argument.chunk(group.size()))
        else:
            self._blocks = [torch.empty(nbytes // 4) for _ in range(group.size())]
            self.argument = self._blocks

    def fill(self, value: Callable[[int], int]) -> None:
        for rank, block in enumerate(self._blocks):
            block.fill_(value(rank))

    def expect(self, value: Callable[[int], int]) -> None:
        for rank, block in enumerate(self._blocks):
            _expect(block, value(rank))


def all_gather(group: dist.ProcessGroup, nbytes: int, single: bool = False) -> Timer:
    outputs = _Blocks(group, nbytes, single)
    own = torch.empty(nbytes // 4)
    call = all_gather_single if single else dist.all_gather

    def timer() -> float:
        own.fill_(group.rank() + 1)
        outputs.fill(lambda _: 0)
        took = _timed(lambda: call(outputs.argument, own, group=group))
        outputs.expect(lambda source: source + 1)
        return took

    return timer


def reduce_scatter(group: dist.ProcessGroup, nbytes: int, single: bool = False) -> Timer:
    inputs = _Blocks(group, nbytes, single)
    own = torch.empty(nbytes // 4)
    call = reduce_scatter_single if single else dist.reduce_scatter

    def timer() -> float:
        inputs.fill(lambda dest: (dest + 1) * (group.rank() + 1))
        own.zero_()
        took = _timed(lambda: call(own, inputs.argument, group=group))
        _expect(own, (group.rank() + 1) * _sum_of_ranks(group))
        return took

    return timer


def all_to_all(group: dist.ProcessGroup, nbytes: int, single: bool = False) -> Timer:
    inputs = _Blocks(group, nbytes, single)
    outputs = _Blocks(group, nbytes, single)
    call = dist.all_to_all_single if single else dist.all_to_all

    def timer() -> float:
        inputs.fill(lambda dest: group.rank() * group.size() + dest)
        outputs.fill(lambda _: -1)
        took = _timed(lambda: call(outputs.argument, inputs.argument, group=group))
        outputs.expect(lambda source: source * group.size() + group.rank())
        return took

    return timer
