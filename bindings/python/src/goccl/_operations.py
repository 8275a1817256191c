"""The calls that a communicator and a group have in common."""

from collections.abc import Callable, Sequence

from . import _native
from ._buffers import Data, span_of
from ._calls import Calls, MadeOp, Span
from ._fast import accelerated
from ._functions import Function, Reduction
from ._library import Error
from ._messages import Status
from ._native import Call, Envelope
from ._refusal import bad_argument_fails_all_ranks, fails_all_ranks
from ._spec import Code, Op


@accelerated("all_reduce", "scan", "exclusive_scan", "reduce", "broadcast", "all_gather", "reduce_scatter", "all_to_all")
@accelerated("gather", "scatter", "barrier", "send", "recv", "send_recv")
class Operations(_native.Caller):
    """Buffers are contiguous, and of one type. Only their numbers of elements count, not their shapes."""

    __slots__ = ()

    @property
    def _calls(self) -> Calls:
        return self._handle.calls

    def _issue(self, call: Call, held: list[object], timeout: float | None = None) -> None:
        """Make or record a call. `held` keeps its memory in place, and only a receive has a timeout."""
        raise NotImplementedError

    def _refuse(self, error: BaseException) -> None:
        self._handle.refuse(error)

    def _op(self, op: Reduction, width: int | None, buffer: Data, span: Span, held: list[object]) -> Op | MadeOp:
        if not callable(op):
            if width is not None:
                raise ValueError("goccl: width is only for an op that is a function")
            return op
        function = Function(self._handle, op, buffer, span, width)
        held.append(function)
        return function

    def _reduce_everywhere(
        self, call: Callable[[Span, Span, Op | MadeOp], Call], dst: Data, src: Data | None, op: Reduction, width: int | None
    ) -> None:
        held: list[object] = []
        to = span_of("dst", dst, True, held)
        whole = to if src is None else span_of("src", src, False, held)
        self._issue(call(to, whole, self._op(op, width, dst, to, held)), held)

    @fails_all_ranks
    def all_reduce(self, dst: Data, src: Data | None = None, *, op: Reduction = Op.SUM, width: int | None = None) -> None:
        """Reduce all ranks' `src` into every rank's `dst`, with the same bits on each. Without `src`, work in place.

        `op` may be a function `op(acc, next)`, which combines two arrays element by element. It changes `acc` or
        returns the result. It is applied in rank order, so it need not commute: `acc` is from the ranks before
        that of `next`. It may get only a part of the buffer, on any thread, and must not use the communicator.

        Its arrays are NumPy's if the buffer is one, and otherwise memoryviews. They have one dimension.
        With `width`, they hold whole runs of so many elements, which NumPy's arrays have as their rows.
        The padding of a record may differ between the ranks' results.
        If it raises, all ranks get an Error with Code.ABORTED, which on this rank has that exception as its cause.
        """
        self._reduce_everywhere(self._calls.all_reduce, dst, src, op, width)

    @fails_all_ranks
    def scan(self, dst: Data, src: Data | None = None, *, op: Reduction = Op.SUM, width: int | None = None) -> None:
        """Like all_reduce, but rank i gets the reduction of ranks 0 to i. It takes any op but AVG."""
        self._reduce_everywhere(self._calls.scan, dst, src, op, width)

    @fails_all_ranks
    def exclusive_scan(self, dst: Data, src: Data | None = None, *, op: Reduction = Op.SUM, width: int | None = None) -> None:
        """Like scan, without the rank's own `src`. The first live rank gets the op's identity, or zeros if that is a function."""
        self._reduce_everywhere(self._calls.exclusive_scan, dst, src, op, width)

    @fails_all_ranks
    def reduce(self, dst: Data | None, src: Data, *, root: int, op: Reduction = Op.SUM, width: int | None = None) -> None:
        """Like all_reduce, with a result on `root` only. Other ranks may pass None for `dst`."""
        held: list[object] = []
        to = None if dst is None else span_of("dst", dst, True, held)
        whole = span_of("src", src, False, held)
        self._issue(self._calls.reduce(to, whole, self._op(op, width, src, whole, held), root), held)

    @fails_all_ranks
    def broadcast(self, buf: Data, *, root: int) -> None:
        """Copy the `buf` of `root`, which may be read-only, to every other rank's."""
        held: list[object] = []
        self._issue(self._calls.broadcast(span_of("buf", buf, root != self._calls.rank, held), root), held)

    @fails_all_ranks
    def all_gather(self, dst: Data, src: Data, *, counts: Sequence[int] | None = None) -> None:
        """Leave all ranks' `src` in every `dst`, in rank order. If their lengths differ, all ranks pass `counts`."""
        held: list[object] = []
        self._issue(self._calls.all_gather(span_of("dst", dst, True, held), span_of("src", src, False, held), counts), held)

    @fails_all_ranks
    def reduce_scatter(self, dst: Data, src: Data, *, op: Op = Op.SUM, counts: Sequence[int] | None = None) -> None:
        """Reduce all ranks' `src`, and leave block i in the `dst` of rank i. For unequal blocks, all ranks pass `counts`."""
        if callable(op):
            raise ValueError("goccl: reduce_scatter takes no function as its op")
        held: list[object] = []
        call = self._calls.reduce_scatter(span_of("dst", dst, True, held), span_of("src", src, False, held), op, counts)
        self._issue(call, held)

    @fails_all_ranks
    def all_to_all(
        self, dst: Data, src: Data, *, dst_counts: Sequence[int] | None = None, src_counts: Sequence[int] | None = None
    ) -> None:
        """Send block j of `src` to rank j, and receive block i of `dst` from rank i.

        The counts give unequal blocks their lengths. Either all ranks pass counts, or none does.
        """
        held: list[object] = []
        call = self._calls.all_to_all(span_of("dst", dst, True, held), span_of("src", src, False, held), dst_counts, src_counts)
        self._issue(call, held)

    @fails_all_ranks
    def gather(self, dst: Data | None, src: Data, *, root: int) -> None:
        """Like all_gather, with a result on `root` only. Other ranks may pass None for `dst`."""
        held: list[object] = []
        to = None if dst is None else span_of("dst", dst, True, held)
        self._issue(self._calls.gather(to, span_of("src", src, False, held), root), held)

    @fails_all_ranks
    def scatter(self, dst: Data, src: Data | None, *, root: int) -> None:
        """Leave block i of the `src` of `root` in the `dst` of rank i. Other ranks may pass None for `src`."""
        held: list[object] = []
        whole = None if src is None else span_of("src", src, False, held)
        self._issue(self._calls.scatter(span_of("dst", dst, True, held), whole, root), held)

    @fails_all_ranks
    def gather_v(self, dst: Data | None, src: Data, *, counts: Sequence[int] | None = None, root: int) -> None:
        """Like gather, with `counts[i]` elements from rank i. Only `root` needs `dst` and `counts`."""
        held: list[object] = []
        to = None if dst is None else span_of("dst", dst, True, held)
        self._issue(self._calls.gather_v(to, span_of("src", src, False, held), counts, root), held)

    @fails_all_ranks
    def scatter_v(self, dst: Data, src: Data | None, *, counts: Sequence[int] | None = None, root: int) -> None:
        """Like scatter, with `counts[i]` elements for rank i. Only `root` needs `src` and `counts`."""
        held: list[object] = []
        whole = None if src is None else span_of("src", src, False, held)
        self._issue(self._calls.scatter_v(span_of("dst", dst, True, held), whole, counts, root), held)

    @fails_all_ranks
    def barrier(self) -> None:
        """Return once every rank has called `barrier`."""
        self._issue(self._calls.barrier(), [])

    @fails_all_ranks
    def send(self, buf: Data, peer: int, *, tag: int = 0) -> None:
        """Send `buf` to `peer`. A large send waits until `peer` calls `recv`, so use `send_recv` for an exchange."""
        held: list[object] = []
        self._issue(self._calls.send(span_of("buf", buf, False, held), peer, tag), held)

    @fails_all_ranks
    def send_recv(
        self, dst: Data, src: Data | None = None, *, dest: int, source: int | None, send_tag: int = 0, recv_tag: int | None = 0
    ) -> None:
        """Send `src` to `dest` while receiving `dst` from `source`, which is safe at any size. Without `src`, work in place.

        Either rank may be NO_PEER, as at the edge of a grid. That half of the call then does nothing.
        """
        held: list[object] = []
        to = span_of("dst", dst, True, held)
        sent = to if src is None else span_of("src", src, False, held)
        self._issue(self._calls.send_recv(to, sent, dest, send_tag, source, recv_tag), held)

    @bad_argument_fails_all_ranks
    def recv(self, buf: Data, peer: int | None, *, tag: int | None = 0, timeout: float | None = None) -> Envelope:
        """Receive into `buf`, which must have the message's type and length. A `peer` or `tag` of None matches any.

        If no message has come within `timeout` seconds, it raises an Error with Code.TIMEOUT. That ends only
        this receive, and so does Ctrl-C. A receive in a group takes no timeout: cancel its Work instead.
        """
        held: list[object] = []
        envelope = Envelope()
        self._issue(self._calls.recv(span_of("buf", buf, True, held), peer, tag, envelope), held, timeout)
        return envelope

    @bad_argument_fails_all_ranks
    def recv_up_to(self, buf: Data, peer: int | None, *, tag: int | None = 0, timeout: float | None = None) -> Status:
        """Like recv, for a message that may be shorter than `buf`. The Status has its count.

        A longer message raises an Error with Code.MISMATCH, and is left for a later receive.
        """
        held: list[object] = []
        status = Status()
        self._issue(self._calls.recv_up_to(span_of("buf", buf, True, held), peer, tag, status), held, timeout)
        return status

    @bad_argument_fails_all_ranks
    def probe(self, peer: int | None, *, tag: int | None = 0, timeout: float | None = None) -> Status:
        """Wait for a message as recv does, and describe it without receiving it."""
        status = Status()
        self._issue(self._calls.probe(peer, tag, status), [], timeout)
        return status


class Group(Operations):
    """Collects the calls of `Comm.group` or `Comm.start`. They run after the function that was given the Group returns."""

    __slots__ = ()

    def _issue(self, call: Call, held: list[object], timeout: float | None = None) -> None:
        if timeout is not None:
            raise ValueError("goccl: a receive in a group takes no timeout: start the group, and cancel its Work")
        if self._recorded is None:
            raise Error("goccl: a group was used after its record function returned", Code.INVALID_USAGE)
        call.held, call.has_function = held, any(isinstance(item, Function) for item in held)
        self._recorded.append(call)
