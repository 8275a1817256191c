"""Shorter ways through the three calls that frameworks make most often with small tensors.

Such a call's time is mostly Python's, and grows faster than the amount of code that it runs. Each method here takes one plain
tensor and valid arguments. It passes anything else to its reference in Collectives, before it has done anything.
"""

from typing import Any

from .._calls import Span
from .._library import INT_MAX, Error
from .._native import gocclAllReduce, gocclRecvTagged, gocclSendTagged
from ._collectives import Collectives, One
from ._eager import eager
from ._entry import HAS_BACKEND, is_tracing, profiler
from ._options import NO_TIME, OPS_BY_HASH, c10d
from ._tensors import plain_span
from ._work import Work, work_of

_AllreduceOptions = c10d.AllreduceOptions


def _only_span(tensors: Any) -> Span | None:
    if type(tensors) is list and len(tensors) == 1 and not profiler._is_profiler_enabled and (HAS_BACKEND or not is_tracing()):
        return plain_span(tensors[0])
    return None


def _message_span(tensors: Any, peer: object, tag: object, size: int) -> Span | None:
    is_valid = type(peer) is int and type(tag) is int and 0 <= peer < size and 0 <= tag <= INT_MAX
    return _only_span(tensors) if is_valid else None


@eager
class FastPaths(Collectives):
    def allreduce(self, tensors: One, opts: Any = None, *args: Any, **kwargs: Any) -> Work | None:
        comm = self.connection.collectives
        try:
            is_usual = type(opts) is _AllreduceOptions and opts.timeout <= NO_TIME and not comm.recovers
            span = _only_span(tensors) if is_usual else None
            op = span[2].ops.get(OPS_BY_HASH.get(hash(opts.reduceOp))) if span else None  # type: ignore[arg-type]
            if not span or op is None:
                return super().allreduce(tensors, opts, *args, **kwargs)
            address, count, element = span
            calls = (gocclAllReduce(address, address, count, element.type, op),)
            self.sequence += 1
            if opts.asyncOp:
                return self._started(work_of((comm.start(calls, tensors[0].untyped_storage()),), [tensors[0]]))
            comm.run(calls)
            return None
        except Error:
            raise
        except BaseException as error:
            self.connection.refuse(error)
            raise

    def send(self, tensors: One, dstRank: int, tag: int) -> Work:
        comm = self.connection.transfers
        try:
            span = _message_span(tensors, dstRank, tag, comm.size)
            if not span:
                return super().send(tensors, dstRank, tag)
            address, count, element = span
            calls = (gocclSendTagged(address, count, element.type, dstRank, tag),)
            self.sequence += 1
            return self._started(work_of((comm.start(calls, tensors[0].untyped_storage()),), [tensors[0]]))
        except Error:
            raise
        except BaseException as error:
            self.connection.refuse(error)
            raise

    def recv(self, tensors: One, srcRank: int, tag: int) -> Work:
        comm = self.connection.transfers
        span = _message_span(tensors, srcRank, tag, comm.size)
        if not span:
            return super().recv(tensors, srcRank, tag)
        address, count, element = span
        calls = (gocclRecvTagged(address, count, element.type, srcRank, tag, None),)
        self.sequence += 1
        work = work_of((comm.start(calls, tensors[0].untyped_storage()),), [tensors[0]])
        work.source = srcRank
        return self._started(work)
