"""The calls of a group. Their names and arguments are those that PyTorch uses, from Python and from C++."""

import math
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor

from .._calls import MadeOp
from .._library import Error
from .._native import Call, Envelope
from .._register import NAME
from .._spec import Op
from . import _sparse
from ._connection import Connection
from ._eager import eager
from ._entry import entry
from ._gradients import gradient_check
from ._options import c10d, op_of, options_of, reduction_of, seconds
from ._tensors import Staging
from ._work import Work, work_of

# The short forms pass one tensor, or one list, without the list round it.
One = Tensor | Sequence[Tensor]
Many = Sequence[Tensor] | Sequence[Sequence[Tensor]]


def _one(tensors: One) -> Tensor:
    if isinstance(tensors, Tensor):
        return tensors
    if len(tensors) != 1:
        raise ValueError(f"goccl: the call takes one tensor, not {len(tensors)}")
    return tensors[0]


def _counts(tensors: Sequence[Tensor]) -> list[int]:
    return [tensor.numel() for tensor in tensors]


def _uneven(tensors: Sequence[Tensor]) -> bool:
    return len(set(_counts(tensors))) > 1


def _reducing(options: Any, through_host: bool = False) -> Staging:
    """A device has no PREMUL_SUM."""
    return Staging(through_host or op_of(options) is None)


@eager
class Collectives:
    """What the Backend of PyTorch 2.14 and the ProcessGroup of earlier releases have in common."""

    connection: Connection
    sequence = 0
    """The number of calls so far."""
    barriers = 0
    """The number of barriers among them."""
    _coalesced: list[Work] | None = None

    def _issue(self, options: Any, staging: Staging, outputs: list[Tensor], *calls: Call) -> Work | None:
        limit = seconds(options.timeout)
        if not options.asyncOp:
            self.connection.run(calls, staging, limit)
            return None
        work = work_of((self.connection.start(calls, staging),), outputs)
        work.limit = limit
        return self._started(work)

    def _started(self, work: Work) -> Work:
        if self._coalesced is not None:
            self._coalesced.append(work)
        return work

    def _per_rank(self, tensors: Any, even: bool = False) -> list[Tensor]:
        listed = list(tensors[0] if len(tensors) == 1 and not isinstance(tensors[0], Tensor) else tensors)
        if len(listed) != self.connection.size:
            raise ValueError(f"goccl: the list has {len(listed)} tensors for {self.connection.size} ranks")
        if even and _uneven(listed):
            raise ValueError(f"goccl: the list's tensors must have one size, not {_counts(listed)} elements")
        return listed

    @entry("all_reduce")
    def allreduce(self, tensors: One, *args: Any, **kwargs: Any) -> Work | None:
        options, tensor = options_of(c10d.AllreduceOptions, args, kwargs, "op"), _one(tensors)
        if tensor.is_sparse:
            _sparse.all_reduce(self.connection.collectives, tensor, op_of(options))
            return work_of((), [tensor])
        return self._all_reduce([tensor], options)

    def _all_reduce(self, tensors: list[Tensor], options: Any) -> Work | None:
        comm, s, calls = self.connection.collectives, _reducing(options), []
        for tensor, span in zip(tensors, s.update_each(tensors), strict=True):
            calls.append(comm.calls.all_reduce(span, span, reduction_of(options, comm, tensor, s)))
        if op_of(options) in (Op.SUM, None):
            s.check_live = gradient_check(comm, tensors)
        return self._issue(options, s, tensors, *calls)

    @entry("all_reduce")
    def allreduce_coalesced(self, tensors: Sequence[Tensor], *args: Any, **kwargs: Any) -> Work | None:
        return self._all_reduce(list(tensors), options_of(c10d.AllreduceCoalescedOptions, args, kwargs, "op"))

    @entry("reduce")
    def reduce(self, tensors: One, *args: Any, **kwargs: Any) -> Work | None:
        options, tensor = options_of(c10d.ReduceOptions, args, kwargs, "root", "op"), _one(tensors)
        s = _reducing(options)
        span = s.write(tensor, reads=True) if options.rootRank == self.connection.rank else s.read(tensor)
        op = reduction_of(options, self.connection.collectives, tensor, s)
        return self._issue(options, s, [tensor], self.connection.calls.reduce(span, span, op, options.rootRank))

    @entry("broadcast")
    def broadcast(self, tensors: One, *args: Any, **kwargs: Any) -> Work | None:
        options, tensor, s = options_of(c10d.BroadcastOptions, args, kwargs, "root"), _one(tensors), Staging()
        span = s.read(tensor) if options.rootRank == self.connection.rank else s.write(tensor)
        return self._issue(options, s, [tensor], self.connection.calls.broadcast(span, options.rootRank))

    def _on_blocks(
        self, name: str, s: Staging, outputs: list[Tensor], inputs: list[Tensor], op: Op | MadeOp | None = None, root: int = 0
    ) -> Call:
        return self.connection.calls.on_blocks(name, *s.blocks(outputs, inputs, self.connection.rank), op, root)

    def _gather_into_list(self, s: Staging, outputs: list[Tensor], input: Tensor) -> Call:
        if s.would_use_device(input):  # A device takes no separate blocks.
            return self.connection.calls.all_gather(s.write_all(outputs), s.read(input))
        return self._on_blocks("all-gather", s, outputs, [input])

    @entry("all_gather")
    def allgather(self, outputs: Many, inputs: One, *args: Any, **kwargs: Any) -> Work | None:
        options, listed = options_of(c10d.AllgatherOptions, args, kwargs), self._per_rank(outputs)
        s = Staging(through_host=_uneven(listed))
        return self._issue(options, s, listed, self._gather_into_list(s, listed, _one(inputs)))

    @entry("all_gather")
    def allgather_coalesced(
        self, outputs: Sequence[Sequence[Tensor]], inputs: Sequence[Tensor], *args: Any, **kwargs: Any
    ) -> Work | None:
        options, s = options_of(c10d.AllgatherOptions, args, kwargs), Staging()
        if len(outputs) != self.connection.size or any(_counts(row) != _counts(inputs) for row in outputs):
            raise ValueError(f"goccl: the output needs, for each rank, a list of tensors with {_counts(inputs)} elements")
        calls = [self._gather_into_list(s, [row[i] for row in outputs], input) for i, input in enumerate(inputs)]
        return self._issue(options, s, [tensor for row in outputs for tensor in row], *calls)

    def all_gather_single(self, output: Tensor, input: Tensor, *args: Any, **kwargs: Any) -> Work | None:
        return self.all_gather_single_coalesced([output], [input], *args, **kwargs)

    @entry("all_gather")
    def all_gather_single_coalesced(
        self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], *args: Any, **kwargs: Any
    ) -> Work | None:
        options, s, calls = options_of(c10d.AllgatherOptions, args, kwargs), Staging(), []
        for output, input in zip(outputs, inputs, strict=True):
            dst = s.write(output)
            calls.append(self.connection.calls.all_gather(dst, s.read(input, dst, self.connection.rank)))
        return self._issue(options, s, list(outputs), *calls)

    @entry("gather")
    def gather(self, outputs: Many, inputs: One, *args: Any, **kwargs: Any) -> Work | None:
        options, s = options_of(c10d.GatherOptions, args, kwargs, "root"), Staging(through_host=True)
        listed = self._per_rank(outputs, even=True) if options.rootRank == self.connection.rank else []
        return self._issue(options, s, listed, self._on_blocks("gather", s, listed, [_one(inputs)], root=options.rootRank))

    @entry("scatter")
    def scatter(self, outputs: One, inputs: Many, *args: Any, **kwargs: Any) -> Work | None:
        options, output, s = options_of(c10d.ScatterOptions, args, kwargs, "root"), _one(outputs), Staging(through_host=True)
        listed = self._per_rank(inputs, even=True) if options.rootRank == self.connection.rank else []
        return self._issue(options, s, [output], self._on_blocks("scatter", s, [output], listed, root=options.rootRank))

    @entry("reduce_scatter")
    def reduce_scatter(self, outputs: One, inputs: Many, *args: Any, **kwargs: Any) -> Work | None:
        options, output = options_of(c10d.ReduceScatterOptions, args, kwargs, "op"), _one(outputs)
        listed = self._per_rank(inputs)
        s = _reducing(options, through_host=_uneven(listed))
        op = reduction_of(options, self.connection.collectives, output, s)
        if s.would_use_device(output):
            call = self.connection.calls.reduce_scatter(s.write(output), s.read_all(listed), op)
        else:
            call = self._on_blocks("reduce-scatter", s, [output], listed, op)
        return self._issue(options, s, [output], call)

    def reduce_scatter_single(self, output: Tensor, input: Tensor, *args: Any, **kwargs: Any) -> Work | None:
        return self.reduce_scatter_single_coalesced([output], [input], *args, **kwargs)

    @entry("reduce_scatter")
    def reduce_scatter_single_coalesced(
        self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], *args: Any, **kwargs: Any
    ) -> Work | None:
        options = options_of(c10d.ReduceScatterOptions, args, kwargs, "op")
        s, calls = _reducing(options), []
        for output, input in zip(outputs, inputs, strict=True):
            dst, op = s.write(output), reduction_of(options, self.connection.collectives, output, s)
            calls.append(self.connection.calls.reduce_scatter(dst, s.read(input, dst, self.connection.rank), op))
        return self._issue(options, s, list(outputs), *calls)

    @entry("all_to_all")
    def alltoall(self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], *args: Any, **kwargs: Any) -> Work | None:
        options, s = options_of(c10d.AllToAllOptions, args, kwargs), Staging(through_host=True)
        received, sent = self._per_rank(outputs), self._per_rank(inputs)
        return self._issue(options, s, received, self._on_blocks("all-to-all", s, received, sent))

    @entry("all_to_all")
    def all_to_all_single(
        self, output: Tensor, input: Tensor, output_rows: Sequence[int], input_rows: Sequence[int], *args: Any, **kwargs: Any
    ) -> Work | None:
        options, s = options_of(c10d.AllToAllOptions, args, kwargs), Staging(through_host=True)
        dst = s.write(output)
        counts = self._block_counts(output, output_rows), self._block_counts(input, input_rows)
        call = self.connection.calls.all_to_all(dst, s.read(input, dst), *counts)
        return self._issue(options, s, [output], call)

    def _block_counts(self, tensor: Tensor, rows: Sequence[int]) -> list[int] | None:
        if not rows and tensor.dim() > 0 and len(tensor) % self.connection.size:
            raise ValueError(f"goccl: {self.connection.size} ranks cannot share {len(tensor)} rows equally")
        return [count * math.prod(tensor.shape[1:]) for count in rows] or None

    @entry("barrier")
    def barrier(self, *args: Any, **kwargs: Any) -> Work | None:
        """As with Gloo, it ends after the collectives that this rank has started. It runs on the host."""
        self.barriers += 1
        if self.connection.is_replacement:
            return work_of((), [])  # The other ranks have passed this barrier already.
        earlier = self.connection.started()
        work = self._issue(options_of(c10d.BarrierOptions, args, kwargs), Staging(), [], self.connection.calls.barrier())
        if work is None:
            for started in earlier:
                started.wait()
        else:
            work.parts = (*work.parts, *earlier)
        return work

    @entry("monitored_barrier")
    def monitored_barrier(self, timeout: Any = None, wait_all_ranks: bool = False) -> None:
        """C++ passes options in place of the timeout. Any barrier's timeout names all the ranks that are late."""
        given = options_of(c10d.BarrierOptions, (timeout,), {}).timeout
        # As with Gloo, a timeout of 0 has passed at once.
        limit = seconds(given or timedelta(milliseconds=1))
        try:
            self.connection.run((self.connection.calls.barrier(),), Staging(), limit)
        except Error as error:
            if error.ranks:
                # Programs may look for these words, which Gloo uses.
                late = f"{'Rank' if len(error.ranks) == 1 else 'Ranks'} {', '.join(map(str, error.ranks))}"
                error.args = (f"goccl: {late} failed to pass monitoredBarrier: {str(error).removeprefix('goccl: ')}",)
            raise

    @entry("send")
    def send(self, tensors: One, dstRank: int, tag: int) -> Work:
        tensor, comm, s = _one(tensors), self.connection.transfers, Staging(through_host=True)
        return self._started(work_of((s.start(comm, (comm.calls.send(s.read(tensor), dstRank, tag),)),), [tensor]))

    def _receive(self, tensor: Tensor, source: int | None, tag: int) -> Work:
        comm, s, envelope = self.connection.transfers, Staging(through_host=True), Envelope()
        work = work_of((s.start(comm, (comm.calls.recv(s.write(tensor), source, tag, envelope),)),), [tensor])
        work.source = envelope
        return self._started(work)

    @entry("recv", is_receive=True)
    def recv(self, tensors: One, srcRank: int, tag: int) -> Work:
        return self._receive(_one(tensors), srcRank, tag)

    @entry("recvAnySource", is_receive=True)
    def recv_anysource(self, tensors: One, tag: int) -> Work:
        return self._receive(_one(tensors), None, tag)

    def start_coalescing(self, device: torch.device | None = None) -> None:
        self._coalesced = []

    def end_coalescing(self, device: torch.device | None = None) -> Work:
        works, self._coalesced = self._coalesced or [], None
        return work_of([part for work in works for part in work.parts], [tensor for work in works for tensor in work.outputs])

    def set_timeout(self, timeout: timedelta) -> None:
        self.connection.set_timeout(timeout)

    def abort(self) -> None:
        self.connection.abort()

    def shutdown(self) -> None:
        self.connection.close()

    def getBackendName(self) -> str:
        return NAME

    def _get_sequence_number_for_group(self) -> int:
        return self.sequence

    def _set_sequence_number_for_group(self) -> None:
        """All ranks begin at 0, so there is nothing to agree on."""

    # PyTorch also uses these names.
    _allgather_base = all_gather_single
    _reduce_scatter_base = reduce_scatter_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single
    allreduce_sparse = allreduce
    _start_coalescing = start_coalescing
    _end_coalescing = end_coalescing
    _get_backend_name = getBackendName
