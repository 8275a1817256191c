"""The process group. Its methods have the names and arguments that PyTorch calls, from Python and from C++."""

import collections
import math
import sys
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import Store

from .. import _work
from .._calls import Call
from .._handle import Handle, Params
from .._library import Envelope, Error, check, load
from .._refusal import bad_argument_fails_all_ranks, fails_all_ranks
from .._register import NAME
from .._spec import Op
from . import _buckets, _sparse
from ._cuda import DeviceComm
from ._eager import eager
from ._rendezvous import GROUP_TIMEOUT, rendezvous
from ._tensors import TORCH_ELEMENTS, Staging
from ._work import Work, seconds

# The short forms pass one tensor, or one list, without the list round it.
One = Tensor | Sequence[Tensor]
Many = Sequence[Tensor] | Sequence[Sequence[Tensor]]

_c10d: Any = torch._C._distributed_c10d
_RENAMED = {"PRODUCT": "PROD", "BAND": "BITAND", "BOR": "BITOR", "BXOR": "BITXOR"}
# By a ReduceOp's hash, which is its number and much quicker to read than its name.
_OPS = {
    hash(_c10d.ReduceOp(op)): Op[_RENAMED.get(name, name)]
    for name, op in _c10d.ReduceOp.RedOpType.__members__.items()
    if _RENAMED.get(name, name) in Op.__members__
}
_PLAIN_REDUCTIONS = {
    (dtype, number): (int(e.type), int(e.ops[op]))
    for dtype, e in TORCH_ELEMENTS.items()
    for number, op in _OPS.items()
    if e.width == 1 and op in e.ops
}
_AllreduceOptions, _NO_TIMEOUT = _c10d.AllreduceOptions, _c10d.AllreduceOptions().timeout
# The backend stands in for Gloo. NCCL's and HCCL's variables are meant for the real libraries beside it.
_LIKE_GLOO: Params = {"GOCCL_ALIASES": "GLOO"}
_CALL_TIMEOUT = "the call's timeout= in PyTorch"
_FIELDS = {"op": "reduceOp", "root": "rootRank", "timeout": "timeout"}


def _options(kind: Any, args: tuple[Any, ...], kwargs: dict[str, Any], *fields: str) -> Any:
    """Return the options that were passed, or make them from the arguments of a short form."""
    given = args[0] if args else kwargs.get("opts")
    if hasattr(given, "asyncOp"):
        return given
    options = kind()
    for name, value in (*zip((*fields, "timeout"), args, strict=False), *kwargs.items()):
        if value is not None:
            setattr(options, _FIELDS[name], value)
    return options


def _params(options: object) -> Params:
    if isinstance(options, Mapping):
        return {**_LIKE_GLOO, **options}
    if options is None or isinstance(options, _c10d.Backend.Options):  # Gloo's may have been left in the program
        return _LIKE_GLOO
    raise TypeError(f'goccl: pg_options is a {type(options).__name__}, not a dict such as {{"GOCCL_ALGO": "Ring"}}')


def _op(options: Any) -> Op:
    op = _OPS.get(hash(options.reduceOp))
    if op is None:
        raise ValueError(f"goccl: {options.reduceOp.op} is not supported")
    return op


def _one(tensors: One) -> Tensor:
    if isinstance(tensors, Tensor):
        return tensors
    if len(tensors) != 1:
        raise ValueError(f"goccl: the call takes one tensor, not {len(tensors)}")
    return tensors[0]


def _counts(tensors: Sequence[Tensor]) -> list[int]:
    return [tensor.numel() for tensor in tensors]


def _uneven(tensors: Sequence[Tensor]) -> list[int] | None:
    counts = _counts(tensors)
    return counts if len(set(counts)) > 1 else None


@eager
class ProcessGroup(dist.ProcessGroup):
    def __init__(self, store: Store, rank: int, size: int, timeout: timedelta, params: object) -> None:
        super().__init__(rank, size)  # type: ignore[call-arg, arg-type]
        self._store, self._name, self._description = store, "", ""
        self._coalesced: list[Work] | None = None
        self._device_comm: DeviceComm | None = None
        self._collectives = rendezvous(store, rank, size, seconds(timeout) or 0, _params(params))
        # With a communicator of their own, sends and receives keep their timeout while a collective has another.
        transfers = self._collectives.split(0, 0)
        assert transfers is not None
        self._transfers, self._calls = transfers, transfers.calls
        # DDP.join hands C++ the work of a one-number all-reduce and drops it. Without its Python half, a wait on it never ends.
        self._tallies: collections.deque[Work] = collections.deque(maxlen=1024)
        self._all_reduce = load().gocclAllReduce
        self.set_timeout(timeout)

    def _issue(self, options: Any, staging: Staging, outputs: list[Tensor], *calls: Call) -> Work | None:
        limit = seconds(options.timeout)
        comm = self._on_device(staging.device) if staging.on_device else self._collectives
        if options.asyncOp:
            staging.pin(comm.stream if isinstance(comm, DeviceComm) else None)
            return self._started(Work([comm.start(calls, staging, staging.finish)], outputs, limit))
        if limit is None:
            comm.run(calls)
        else:
            with (comm.handle if isinstance(comm, DeviceComm) else comm).job_timeout(limit, _CALL_TIMEOUT, GROUP_TIMEOUT):
                comm.run(calls)
        staging.finish()
        return None

    def _on_device(self, device: torch.device | None) -> DeviceComm:
        """Return the device communicator. The first call makes it, which is a collective on the host."""
        assert device is not None
        if self._device_comm is None:
            with self._collectives._lock:
                self._device_comm = self._device_comm or DeviceComm(self._collectives, device)
        if device != self._device_comm.device:
            raise ValueError(
                f"goccl: the tensor is on {device}, and this group has used {self._device_comm.device}: make a group for each"
            )
        return self._device_comm

    def _comms(self) -> list[Handle]:
        on_device = [self._device_comm.handle] if self._device_comm else []
        return [*on_device, self._collectives, self._transfers]

    def _refuse(self, error: BaseException) -> None:
        for comm in self._comms():
            comm.refuse(error)

    def _started(self, work: Work) -> Work:
        if self._coalesced is not None:
            self._coalesced.append(work)
        return work

    def _per_rank(self, tensors: Any, even: bool = False) -> list[Tensor]:
        listed = list(tensors[0] if len(tensors) == 1 and not isinstance(tensors[0], Tensor) else tensors)
        if len(listed) != self._collectives.size:
            raise ValueError(f"goccl: the list has {len(listed)} tensors for {self._collectives.size} ranks")
        if even and _uneven(listed):
            raise ValueError(f"goccl: the list's tensors must have one size, not {_counts(listed)} elements")
        return listed

    def allreduce(self, tensors: One, opts: Any = None, *args: Any, **kwargs: Any) -> Work | None:
        try:
            # Python's own work is most of a small call's time, so the commonest call has a fast path.
            if type(opts) is _AllreduceOptions and type(tensors) is list and len(tensors) == 1 and not opts.asyncOp:
                t = tensors[0]
                if type(t) is Tensor and t.is_cpu and t.layout is torch.strided and t.is_contiguous() and not t.is_neg():
                    how, address = _PLAIN_REDUCTIONS.get((t.dtype, hash(opts.reduceOp))), t.data_ptr()
                    if how and address > t.storage_offset() * t.itemsize and opts.timeout == _NO_TIMEOUT:
                        comm = self._collectives
                        check(comm.call(self._all_reduce, address, address, t.numel(), how[0], how[1], comm.value, None))
                        return None
            options, tensor = _options(_AllreduceOptions, (opts, *args), kwargs, "op"), _one(tensors)
            if tensor.is_sparse:
                _sparse.all_reduce(self._collectives, tensor, _op(options))
                return Work([], [tensor])
            _buckets.adopt(self._collectives, tensor, sys._getframe().f_back)
            span = (s := Staging()).write(tensor, reads=True)
            work = self._issue(options, s, [tensor], self._calls.all_reduce(span, span, _op(options)))
            if work is not None and tensor.untyped_storage().nbytes() <= 8 and not tensor.requires_grad:
                self._tallies.append(work)
            return work
        # This is fails_all_ranks, whose wrapper would slow the fast path and hide the caller's frame.
        except Error:
            raise
        except BaseException as error:
            self._refuse(error)
            raise

    @fails_all_ranks
    def allreduce_coalesced(self, tensors: Sequence[Tensor], *args: Any, **kwargs: Any) -> Work | None:
        options, s = _options(_c10d.AllreduceCoalescedOptions, args, kwargs, "op"), Staging()
        spans = [s.write(tensor, reads=True) for tensor in tensors]
        return self._issue(options, s, list(tensors), *(self._calls.all_reduce(span, span, _op(options)) for span in spans))

    @fails_all_ranks
    def reduce(self, tensors: One, *args: Any, **kwargs: Any) -> Work | None:
        options, tensor, s = _options(_c10d.ReduceOptions, args, kwargs, "root", "op"), _one(tensors), Staging()
        span = s.write(tensor, reads=True) if options.rootRank == self._calls.rank else s.read(tensor)
        return self._issue(options, s, [tensor], self._calls.reduce(span, span, _op(options), options.rootRank))

    @fails_all_ranks
    def broadcast(self, tensors: One, *args: Any, **kwargs: Any) -> Work | None:
        options, tensor, s = _options(_c10d.BroadcastOptions, args, kwargs, "root"), _one(tensors), Staging()
        span = s.read(tensor) if options.rootRank == self._calls.rank else s.write(tensor)
        return self._issue(options, s, [tensor], self._calls.broadcast(span, options.rootRank))

    @fails_all_ranks
    def allgather(self, outputs: Many, inputs: One, *args: Any, **kwargs: Any) -> Work | None:
        options, listed = _options(_c10d.AllgatherOptions, args, kwargs), self._per_rank(outputs)
        counts = _uneven(listed)
        s = Staging(through_host=counts is not None)
        return self._issue(options, s, listed, self._calls.all_gather(s.write_all(listed), s.read(_one(inputs)), counts))

    @fails_all_ranks
    def allgather_coalesced(
        self, outputs: Sequence[Sequence[Tensor]], inputs: Sequence[Tensor], *args: Any, **kwargs: Any
    ) -> Work | None:
        options, s = _options(_c10d.AllgatherOptions, args, kwargs), Staging()
        if len(outputs) != self._collectives.size or any(_counts(row) != _counts(inputs) for row in outputs):
            raise ValueError(f"goccl: the output needs, for each rank, a list of tensors with {_counts(inputs)} elements")
        flat = [tensor for row in outputs for tensor in row]
        return self._issue(options, s, flat, self._calls.all_gather(s.write_all(flat), s.read_all(inputs)))

    def all_gather_single(self, output: Tensor, input: Tensor, *args: Any, **kwargs: Any) -> Work | None:
        return self.all_gather_single_coalesced([output], [input], *args, **kwargs)

    @fails_all_ranks
    def all_gather_single_coalesced(
        self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], *args: Any, **kwargs: Any
    ) -> Work | None:
        options, s, calls = _options(_c10d.AllgatherOptions, args, kwargs), Staging(), []
        for output, input in zip(outputs, inputs, strict=True):
            dst = s.write(output)
            calls.append(self._calls.all_gather(dst, s.read(input, dst, self._calls.rank)))
        return self._issue(options, s, list(outputs), *calls)

    @fails_all_ranks
    def gather(self, outputs: Many, inputs: One, *args: Any, **kwargs: Any) -> Work | None:
        options, s = _options(_c10d.GatherOptions, args, kwargs, "root"), Staging(through_host=True)
        listed = self._per_rank(outputs, even=True) if options.rootRank == self._calls.rank else []
        call = self._calls.gather(s.write_all(listed) if listed else None, s.read(_one(inputs)), options.rootRank)
        return self._issue(options, s, listed, call)

    @fails_all_ranks
    def scatter(self, outputs: One, inputs: Many, *args: Any, **kwargs: Any) -> Work | None:
        options, output, s = _options(_c10d.ScatterOptions, args, kwargs, "root"), _one(outputs), Staging(through_host=True)
        src = s.read_all(self._per_rank(inputs, even=True)) if options.rootRank == self._calls.rank else None
        return self._issue(options, s, [output], self._calls.scatter(s.write(output), src, options.rootRank))

    @fails_all_ranks
    def reduce_scatter(self, outputs: One, inputs: Many, *args: Any, **kwargs: Any) -> Work | None:
        options, output = _options(_c10d.ReduceScatterOptions, args, kwargs, "op"), _one(outputs)
        listed = self._per_rank(inputs)
        counts = _uneven(listed)
        s = Staging(through_host=counts is not None)
        call = self._calls.reduce_scatter(s.write(output), s.read_all(listed), _op(options), counts)
        return self._issue(options, s, [output], call)

    def reduce_scatter_single(self, output: Tensor, input: Tensor, *args: Any, **kwargs: Any) -> Work | None:
        return self.reduce_scatter_single_coalesced([output], [input], *args, **kwargs)

    @fails_all_ranks
    def reduce_scatter_single_coalesced(
        self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], *args: Any, **kwargs: Any
    ) -> Work | None:
        options, s, calls = _options(_c10d.ReduceScatterOptions, args, kwargs, "op"), Staging(), []
        for output, input in zip(outputs, inputs, strict=True):
            dst = s.write(output)
            calls.append(self._calls.reduce_scatter(dst, s.read(input, dst, self._calls.rank), _op(options)))
        return self._issue(options, s, list(outputs), *calls)

    @fails_all_ranks
    def alltoall(self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], *args: Any, **kwargs: Any) -> Work | None:
        options, s = _options(_c10d.AllToAllOptions, args, kwargs), Staging(through_host=True)
        received, sent = self._per_rank(outputs), self._per_rank(inputs)
        call = self._calls.all_to_all(s.write_all(received), s.read_all(sent), _counts(received), _counts(sent))
        return self._issue(options, s, received, call)

    @fails_all_ranks
    def all_to_all_single(
        self, output: Tensor, input: Tensor, output_rows: Sequence[int], input_rows: Sequence[int], *args: Any, **kwargs: Any
    ) -> Work | None:
        options, s = _options(_c10d.AllToAllOptions, args, kwargs), Staging(through_host=True)
        dst = s.write(output)
        call = self._calls.all_to_all(dst, s.read(input, dst), self._blocks(output, output_rows), self._blocks(input, input_rows))
        return self._issue(options, s, [output], call)

    def _blocks(self, tensor: Tensor, rows: Sequence[int]) -> list[int] | None:
        if not rows and tensor.dim() > 0 and len(tensor) % self._collectives.size:
            raise ValueError(f"goccl: {self._collectives.size} ranks cannot share {len(tensor)} rows equally")
        return [count * math.prod(tensor.shape[1:]) for count in rows] or None

    # Older names, which PyTorch still has.
    _allgather_base = all_gather_single
    _reduce_scatter_base = reduce_scatter_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    @fails_all_ranks
    def barrier(self, *args: Any, **kwargs: Any) -> Work | None:
        """It runs on the host, and ends after the calls that this rank has started on the device too."""
        on_device = _work.pending(self._device_comm.handle) if self._device_comm else []
        work = self._issue(_options(_c10d.BarrierOptions, args, kwargs), Staging(), [], self._calls.barrier())
        if work is None:
            for started in on_device:
                started.wait()
        else:
            work._parts = [*work._parts, *on_device]
        return work

    @fails_all_ranks
    def monitored_barrier(self, timeout: timedelta | None = None, wait_all_ranks: bool = False) -> None:
        """Any barrier's timeout names all the ranks that are late."""
        options = _options(_c10d.BarrierOptions, (timeout,), {})
        options.asyncOp = False
        self.barrier(options)

    @fails_all_ranks
    def send(self, tensors: One, dstRank: int, tag: int) -> Work:
        tensor, s = _one(tensors), Staging(through_host=True)
        call = self._calls.send(s.read(tensor), dstRank, tag)
        s.pin()
        return self._started(Work([self._transfers.start([call], s)], [tensor]))

    @bad_argument_fails_all_ranks
    def recv(self, tensors: One, srcRank: int | None, tag: int) -> Work:
        tensor, s, envelope = _one(tensors), Staging(through_host=True), Envelope()
        call = self._calls.recv(s.write(tensor), srcRank, tag, envelope)
        s.pin()
        return self._started(Work([self._transfers.start([call], s, s.finish)], [tensor], envelope=envelope))

    def recv_anysource(self, tensors: One, tag: int) -> Work:
        return self.recv(tensors, None, tag)

    def _start_coalescing(self, device: torch.device) -> None:
        self._coalesced = []

    def _end_coalescing(self, device: torch.device) -> Work:
        works, self._coalesced = self._coalesced or [], None
        return Work([part for work in works for part in work._parts], [tensor for work in works for tensor in work._outputs])

    def set_timeout(self, timeout: timedelta) -> None:
        for comm in self._comms():
            comm.set_timeouts(GROUP_TIMEOUT, job=seconds(timeout) or 0)

    def abort(self) -> None:
        for comm in self._comms():
            comm.abort()

    def shutdown(self) -> None:
        """Wait for collectives and sends. As with Gloo, a receive that nobody answers holds nothing up."""
        for comm in self._comms():
            comm.close()

    # The base class keeps the rest in C++ backends, and this group has none.

    def getBackendName(self) -> str:
        return NAME

    def _get_backend_name(self) -> str:
        return NAME

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    def get_group_store(self) -> Store:
        return self._store

    @property
    def _device_types(self) -> list[torch.device]:
        """Where "cpu" is among these, PyTorch keeps barriers and object collectives there."""
        return [torch.device("cpu"), torch.device("cuda")] if torch.backends.cuda.is_built() else [torch.device("cpu")]

    def _get_backend(self, device: torch.device) -> "ProcessGroup":
        if torch.device(device).type not in ("cpu", "cuda"):
            raise RuntimeError(f"goccl: no backend for {device}; this one is for the CPU and CUDA")
        return self

    supports_coalescing = supports_splitting = supports_shrinking = False
