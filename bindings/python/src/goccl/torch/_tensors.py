"""Presents tensors to the library as spans, through contiguous copies where it must."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from .._calls import ELEMENTS, Span, opaque
from .._handle import Handle
from .._native import Call
from .._work import Work

TORCH_ELEMENTS = {getattr(torch, name): e for name, e in ELEMENTS.items() if isinstance(getattr(torch, name, None), torch.dtype)}
_CPU = torch.device("cpu")
# A complex tensor may be a lazy conjugate, which plain_span does not test for.
_REAL_ELEMENTS = {dtype: element for dtype, element in TORCH_ELEMENTS.items() if not dtype.is_complex}
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_STRIDED = torch.strided


def plain_span(t: Tensor) -> Span | None:
    """Return the span of a usual tensor, which is on the CPU and needs no copy. Staging deals with any other."""
    if type(t) in _PLAIN_TYPES and t.is_cpu and t.layout is _STRIDED and t.is_contiguous() and not t.is_neg():
        element, address = _REAL_ELEMENTS.get(t.dtype), t.data_ptr()
        if element and address > t.storage_offset() * element.size:
            return address, t.numel(), element
    return None


def _real(tensor: Tensor) -> Tensor:
    """Return the tensor that has the memory."""
    if type(tensor) is not Tensor:
        if hasattr(tensor, "trigger_wait"):  # the result of a functional collective
            tensor = tensor.trigger_wait()
        if type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
            raise TypeError(f"goccl: a {type(tensor).__name__} has no memory of its own: pass a plain tensor")
    if not tensor.is_cpu and not tensor.is_cuda:
        raise ValueError(f"goccl: the tensor is on {tensor.device}, and this backend is for the CPU and CUDA")
    if tensor.layout is not torch.strided:
        raise ValueError(f"goccl: the tensor's layout is {tensor.layout}; only all_reduce takes sparse tensors, in COO form")
    # A view of a freed storage has its offset for an address.
    if tensor.data_ptr() == tensor.storage_offset() * tensor.itemsize and tensor.numel():
        raise ValueError("goccl: the tensor's storage has been freed")
    return tensor


class Staging:
    """The memory of one call, and what is to be copied back after it.

    The spans are on the tensors' device. With `through_host`, which is for calls that the device lacks, they are in host memory.
    """

    device: torch.device | None = None
    """That of the tensors, once one has been presented."""
    on_device = False
    """The spans are in a CUDA device's memory."""
    check_live: Callable[[list[int]], None] | None = None
    """It is given the ranks that have taken part, and may fail the call."""
    _issued: torch.cuda.Event | None = None  # Where the caller's stream was when the call was started.

    def __init__(self, through_host: bool = False) -> None:
        self.held: list[object] = []
        self._copies: list[tuple[Tensor, Tensor]] = []
        self._through_host = through_host

    def would_use_device(self, tensor: Tensor) -> bool:
        return tensor.is_cuda and not self._through_host

    def _plain(self, tensor: Tensor) -> Span | None:
        span = plain_span(tensor) if self.device is None or self.device is _CPU else None
        if span:
            self.device = _CPU
            self.held.append(tensor)
        return span

    def _admit(self, tensor: Tensor) -> Tensor:
        """Check a tensor, and return the one that has its memory."""
        tensor = _real(tensor)
        device = _CPU if tensor.is_cpu else tensor.device
        if self.device is None:
            self.device = device
            self.on_device = device is not _CPU and not self._through_host
        elif device is not self.device and device != self.device:
            raise ValueError(f"goccl: a call's tensors must be on one device, not on {self.device} and {device}")
        return tensor

    def _admit_all(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        real = [self._admit(tensor) for tensor in tensors]
        if not real or any(tensor.dtype != real[0].dtype for tensor in real):
            raise TypeError(f"goccl: a list must have tensors, all of one dtype, not {[tensor.dtype for tensor in real]}")
        return real

    def _needs_no_copy(self, tensor: Tensor) -> bool:
        return (self.device is _CPU or self.on_device) and tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()

    def _blank(self, like: Tensor, count: int) -> Tensor:
        return torch.empty(count, dtype=like.dtype, device=self.device if self.on_device else _CPU)

    def _flatten(self, tensors: list[Tensor]) -> Tensor:
        counts = [tensor.numel() for tensor in tensors]
        whole = self._blank(tensors[0], sum(counts))
        for tensor, part in zip(tensors, whole.split(counts), strict=True):
            part.view(tensor.shape).copy_(tensor.detach())
        return whole

    def _span(self, dense: Tensor) -> Span:
        self.held.append(dense)
        return dense.data_ptr(), dense.numel(), TORCH_ELEMENTS.get(dense.dtype) or opaque(str(dense.dtype), dense.element_size())

    def read(self, tensor: Tensor, beside: Span | None = None, block: int | None = None) -> Span:
        """Present an input. It is copied if it overlaps the output `beside`, unless the smaller is that `block` of the larger."""
        span = self._plain(tensor)
        if span is None:
            tensor = self._admit(tensor)
            span = self._span(tensor) if self._needs_no_copy(tensor) else None
        if span and (beside is None or not _collide(span, beside, span[2].size, block)):
            return span
        return self.read_all([tensor])

    def write(self, tensor: Tensor, reads: bool = False) -> Span:
        """Present an output, which with `reads` is an input too."""
        if span := self._plain(tensor):
            return span
        tensor = self._admit(tensor)
        if self._needs_no_copy(tensor):
            return self._span(tensor)
        return self._write_to_copy(tensor, reads)

    def _write_to_copy(self, tensor: Tensor, reads: bool = False) -> Span:
        copy = self._flatten([tensor]) if reads else self._blank(tensor, tensor.numel())
        self._copies.append((tensor, copy))
        return self._span(copy)

    def blocks(self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], rank: int) -> tuple[list[Span], list[Span]]:
        """Present each tensor by itself. If any overlap, the outputs are written through copies."""
        dst, src = [self.write(tensor) for tensor in outputs], [self.read(tensor) for tensor in inputs]
        if _is_own_block(src, dst, rank):
            distinct = dst
        elif _is_own_block(dst, src, rank):
            distinct = src
        else:
            distinct = dst + src
        if _overlap(distinct):
            dst = [self._write_to_copy(self._admit(tensor)) for tensor in outputs]
        return dst, src

    def update_each(self, tensors: Sequence[Tensor]) -> list[Span]:
        """Present tensors that are each an input and an output. If any overlap, all are copied."""
        spans = [self.write(tensor, reads=True) for tensor in tensors]
        if len(spans) > 1 and _overlap(spans):
            return [self._write_to_copy(self._admit(tensor), reads=True) for tensor in tensors]
        return spans

    def read_all(self, tensors: Sequence[Tensor]) -> Span:
        """Present inputs back to back, in a copy."""
        return self._span(self._flatten(self._admit_all(tensors)))

    def write_all(self, tensors: Sequence[Tensor]) -> Span:
        """Present outputs back to back, in a copy."""
        real = self._admit_all(tensors)
        counts = [tensor.numel() for tensor in real]
        whole = self._blank(real[0], sum(counts))
        self._copies += zip(real, whole.split(counts), strict=True)
        return self._span(whole)

    def start(self, comm: Handle, calls: Sequence[Call], stream: torch.cuda.Stream | None = None) -> Work:
        """Start the call, which on a device runs on `stream`.

        Its memory is kept even if its tensors are given other storage. A device's allocator also waits for the stream
        before it reuses the memory, because a call that has failed may still be running.
        """
        tensors = [tensor for tensor in self.held if isinstance(tensor, Tensor)]
        self.held += [tensor.untyped_storage() for tensor in tensors]
        if stream is not None:
            for tensor in tensors:
                tensor.record_stream(stream)
        if self._copies and self.device is not _CPU:
            self._issued = torch.cuda.current_stream(self.device).record_event()
        work = comm.start(calls, self.held)
        return work._finish_with(self._finish_started) if self._copies or self.check_live else work

    def _finish_started(self, work: Work) -> None:
        if self.check_live and work._live is not None:
            self.check_live(work._live)
        self.finish()

    def finish(self) -> None:
        """Copy the results back. After a blocking call on CUDA tensors, that is work on the caller's stream."""
        if not self._copies:
            return
        if self._issued is None:
            self._copy_back()
            return
        # A started call may end on any thread, and its results must then be there for any stream.
        stream = torch.cuda.Stream(self.device)
        stream.wait_event(self._issued)
        with torch.cuda.device(self.device), torch.cuda.stream(stream):
            self._copy_back()
        stream.synchronize()

    def _copy_back(self) -> None:
        # Like the library's own writes, these stay out of autograd's sight, on any thread.
        with torch.inference_mode():
            for tensor, copy in self._copies:
                tensor.data.copy_(copy.view(tensor.shape))


def _is_own_block(one: list[Span], per_rank: list[Span], rank: int) -> bool:
    """Report whether a call's one block is this rank's block of its list, which the library allows."""
    return len(one) == 1 and len(per_rank) > 1 and one[0] == per_rank[rank]


def _overlap(spans: list[Span]) -> bool:
    end = 0
    for address, count, element in sorted(spans, key=lambda span: span[0]):
        if count and address < end:
            return True
        end = max(end, address + count * element.size)
    return False


def _collide(a: Span, b: Span, size: int, block: int | None) -> bool:
    (small, few, _), (large, many, _) = (a, b) if a[1] <= b[1] else (b, a)
    if small >= large + many * size or large >= small + few * size:
        return False
    return block is None or small != large + block * few * size
