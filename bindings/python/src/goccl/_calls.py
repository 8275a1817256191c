"""Turns spans of memory into calls of the library, and checks what C cannot: their lengths."""

import array
import ctypes
import dataclasses
from collections.abc import Callable, Sequence

from . import _native
from ._library import check, integer, load
from ._lifetime import Owner
from ._messages import Status
from ._native import Call, Envelope
from ._signatures import ANY_SOURCE, ANY_TAG, NO_PEER
from ._spec import COLLECTIVE_NUMBERS, OPS, SHAPES, SIZES, Blocks, Op, Type


class MadeOp:
    """An op that the library has made for this program. It suits any element."""

    def __init__(self, comm: int, create: Callable[..., int], *arguments: object) -> None:
        """`create` is the C function, and `arguments` are those between its op and its communicator."""
        op, destroy = ctypes.c_int(), load().gocclRedOpDestroy
        check(create(ctypes.byref(op), *arguments, comm))
        self.number = op.value
        self._owner = Owner(lambda number: destroy(number, comm), op.value)


@dataclasses.dataclass(frozen=True, slots=True)
class Element:
    """How a caller's element travels: as `width` values of `type`."""

    name: str = dataclasses.field(compare=False)
    type: int
    """A Type, or the library's number for a struct."""
    width: int
    size: int
    """The bytes in one element."""
    ops: dict[Op | MadeOp, Op]
    """What the library is asked for, by each op that the element has."""

    def op(self, op: Op | MadeOp) -> int:
        if op in self.ops:
            return self.ops[op]
        if isinstance(op, MadeOp):
            return op.number
        raise ValueError(f"goccl: {Op(op).name} is not an op for {self.name}")


def opaque(name: str, size: int) -> Element:
    """An element of which only the size is known. It moves as bytes, and has no ops."""
    return Element(name, Type.UINT8, size, size, {})


NUMBERS = {t: Element(t.name.lower(), t, 1, SIZES[t], {op: op for op in OPS[t]}) for t in Type}
# NumPy and PyTorch also add and multiply bools.
NUMBERS[Type.BOOL].ops.update({Op.SUM: Op.MAX, Op.PROD: Op.MIN})

# By the name that NumPy and PyTorch both use.
ELEMENTS = {
    **{element.name: element for element in NUMBERS.values()},
    "float8_e4m3fn": NUMBERS[Type.FLOAT8E4M3],
    "float8_e5m2": NUMBERS[Type.FLOAT8E5M2],
    "complex32": Element("complex32", Type.FLOAT16, 2, 4, {Op.SUM: Op.SUM, Op.AVG: Op.AVG}),
}

# An address, a count and an element.
Span = tuple[int, int, Element]

# C's sendbuff, recvbuff, count and type.
_Buffers = tuple[int | None, int | None, int, int]


def _address(name: str, span: Span | None, count: int, element: Element) -> int:
    if span is None:
        raise ValueError(f"goccl: the root needs {name}")
    if span[2] is not element and span[2] != element:
        raise TypeError(f"goccl: {name} holds {span[2].name}, and the other buffer {element.name}")
    if span[1] != count:
        raise ValueError(f"goccl: {name} has {span[1]} elements, and the call needs {count}")
    return span[0]


def _lists(spans: list[Span]) -> tuple[object, object]:
    """Return the addresses and the counts, as C's arrays of pointers and of size_t."""
    return array.array("L", [span[0] for span in spans]), array.array("L", [span[1] * span[2].width for span in spans])


class Calls:
    """The calls of one rank. A list of counts selects a call's v-variant."""

    def __init__(self, rank: int, size: int) -> None:
        self.rank, self._size = rank, size

    def _peer(self, name: str, rank: int) -> int:
        return integer(name, rank, 0, self._size - 1)

    def _counts(self, name: str, counts: Sequence[int], whole: Span) -> object:
        if len(counts) != self._size:
            raise ValueError(f"goccl: {name} has {len(counts)} entries for {self._size} ranks")
        checked = [integer(f"an entry of {name}", count, 0, whole[1]) for count in counts]
        if sum(checked) != whole[1]:
            raise ValueError(f"goccl: {name} add up to {sum(checked)}, and their buffer has {whole[1]} elements")
        return (ctypes.c_size_t * self._size)(*(count * whole[2].width for count in checked))

    def _buffers(self, collective: str, dst: Span | None, src: Span | None, root: int = 0) -> tuple[_Buffers, Element]:
        """Check two buffers against a collective's shape. Return them as C takes them, and their element."""
        on_root, elsewhere = SHAPES[collective]
        is_root = self._peer("root", root) == self.rank
        src_blocks, dst_blocks = on_root if is_root else elsewhere
        block = src if src_blocks is Blocks.ONE else dst
        assert block is not None  # Only a buffer that some ranks lack may be None.
        _, count, e = block

        def address(name: str, span: Span | None, blocks: Blocks) -> int | None:
            if blocks is Blocks.NONE:
                return None
            return _address(name, span, count if blocks is Blocks.ONE else self._size * count, e)

        return (address("src", src, src_blocks), address("dst", dst, dst_blocks), count * e.width, e.type), e

    def all_reduce(self, dst: Span, src: Span, op: Op | MadeOp) -> Call:
        # This is the commonest call, so it does without the overhead of _buffers.
        address, count, e = src
        return _native.gocclAllReduce(address, _address("dst", dst, count, e), count * e.width, e.type, e.op(op))

    def reduce(self, dst: Span | None, src: Span, op: Op | MadeOp, root: int) -> Call:
        arguments, e = self._buffers("reduce", dst, src, root)
        return _native.gocclReduce(*arguments, e.op(op), root)

    def scan(self, dst: Span, src: Span, op: Op | MadeOp) -> Call:
        arguments, e = self._buffers("scan", dst, src)
        return _native.gocclScan(*arguments, e.op(op))

    def exclusive_scan(self, dst: Span, src: Span, op: Op | MadeOp) -> Call:
        arguments, e = self._buffers("exclusive-scan", dst, src)
        return _native.gocclExclusiveScan(*arguments, e.op(op))

    def broadcast(self, buf: Span, root: int) -> Call:
        address, count, e = buf
        return _native.gocclBroadcast(address, address, count * e.width, e.type, self._peer("root", root))

    def all_gather(self, dst: Span, src: Span, counts: Sequence[int] | None = None) -> Call:
        if counts is None:
            arguments, _ = self._buffers("all-gather", dst, src)
            return _native.gocclAllGather(*arguments)
        e = src[2]
        blocks = self._counts("counts", counts, dst)
        return _native.gocclAllGatherV(_address("src", src, counts[self.rank], dst[2]), dst[0], blocks, e.type)

    def reduce_scatter(self, dst: Span, src: Span, op: Op | MadeOp, counts: Sequence[int] | None = None) -> Call:
        if counts is None:
            arguments, e = self._buffers("reduce-scatter", dst, src)
            return _native.gocclReduceScatter(*arguments, e.op(op))
        e = dst[2]
        blocks = self._counts("counts", counts, src)
        return _native.gocclReduceScatterV(src[0], _address("dst", dst, counts[self.rank], src[2]), blocks, e.type, e.op(op))

    def all_to_all(self, dst: Span, src: Span, dst_counts: Sequence[int] | None, src_counts: Sequence[int] | None) -> Call:
        address, count, e = src
        if dst_counts is None and src_counts is None:
            block = self._shares("src", src)[0]
            return _native.gocclAlltoAll(address, _address("dst", dst, count, e), block * e.width, e.type)
        sent = self._counts("src_counts", self._shares("src", src) if src_counts is None else src_counts, src)
        received = self._counts("dst_counts", self._shares("dst", dst) if dst_counts is None else dst_counts, dst)
        return _native.gocclAlltoAllV(address, _address("dst", dst, dst[1], e), sent, received, e.type)

    def _shares(self, name: str, span: Span) -> list[int]:
        if span[1] % self._size:
            raise ValueError(f"goccl: {name} has {span[1]} elements, which {self._size} ranks cannot share equally")
        return [span[1] // self._size] * self._size

    def gather(self, dst: Span | None, src: Span, root: int) -> Call:
        arguments, _ = self._buffers("gather", dst, src, root)
        return _native.gocclGather(*arguments, root)

    def scatter(self, dst: Span, src: Span | None, root: int) -> Call:
        arguments, _ = self._buffers("scatter", dst, src, root)
        return _native.gocclScatter(*arguments, root)

    def _blocks_at_root(
        self, name: str, whole: Span | None, own: Span, counts: Sequence[int] | None, root: int
    ) -> tuple[int | None, object]:
        """Return the address of the buffer with all ranks' blocks, and their counts. Only the root has them."""
        if self._peer("root", root) != self.rank:
            return None, None
        if whole is None or counts is None:
            raise ValueError(f"goccl: the root needs {name} and counts")
        blocks = self._counts("counts", counts, whole)
        if counts[root] != own[1]:
            raise ValueError(f"goccl: the root's own block has {own[1]} elements, and counts[{root}] is {counts[root]}")
        return _address(name, whole, whole[1], own[2]), blocks

    def gather_v(self, dst: Span | None, src: Span, counts: Sequence[int] | None, root: int) -> Call:
        address, count, e = src
        return _native.gocclGatherV(
            address,
            count * e.width,
            *self._blocks_at_root("dst", dst, src, counts, root),
            e.type,
            root,
        )

    def scatter_v(self, dst: Span, src: Span | None, counts: Sequence[int] | None, root: int) -> Call:
        address, count, e = dst
        return _native.gocclScatterV(
            *self._blocks_at_root("src", src, dst, counts, root),
            address,
            count * e.width,
            e.type,
            root,
        )

    def on_blocks(self, collective: str, dst: list[Span], src: list[Span], op: Op | MadeOp | None = None, root: int = 0) -> Call:
        """Make a call whose blocks lie apart. A buffer is a span for each rank, one span, or none where the rank lacks it."""
        e = (src or dst)[0][2]
        for _, _, other in dst + src:
            if other is not e and other != e:
                raise TypeError(f"goccl: the call's buffers must have one type, not {e.name} and {other.name}")
        if dst and src:
            sent, received = (spans[self.rank if len(spans) > 1 else 0][1] for spans in (src, dst))
            if sent != received:
                raise ValueError(f"goccl: this rank's own block has {sent} elements in the input, and {received} in the output")
        number, reduction = COLLECTIVE_NUMBERS[collective], 0 if op is None else e.op(op)
        return _native.pythonOnBlocks(number, *_lists(src), *_lists(dst), e.type, reduction, self._peer("root", root))

    def barrier(self) -> Call:
        return _native.gocclBarrier()

    def _dest(self, name: str, rank: int) -> int:
        return NO_PEER if rank == NO_PEER else integer(name, rank, 0, self._size - 1)

    def wanted(self, peer: int | None, tag: int | None, name: str = "peer", tag_name: str = "tag") -> tuple[int, int]:
        """Return the source and the tag that a receive passes to the library."""
        return ANY_SOURCE if peer is None else self._dest(name, peer), ANY_TAG if tag is None else integer(tag_name, tag)

    def send(self, buf: Span, peer: int, tag: int) -> Call:
        address, count, e = buf
        return _native.gocclSendTagged(address, count * e.width, e.type, self._dest("peer", peer), integer("tag", tag))

    def recv(self, buf: Span, peer: int | None, tag: int | None, envelope: Envelope) -> Call:
        address, count, e = buf
        return _native.gocclRecvTagged(address, count * e.width, e.type, *self.wanted(peer, tag), envelope)

    def recv_up_to(self, buf: Span, peer: int | None, tag: int | None, status: Status) -> Call:
        address, count, e = buf
        status._width = e.width or 1
        return _native.gocclRecvUpTo(address, count * e.width, e.type, *self.wanted(peer, tag), status._fields)

    def probe(self, peer: int | None, tag: int | None, status: Status) -> Call:
        return _native.gocclProbe(*self.wanted(peer, tag), status._fields)

    def send_recv(self, dst: Span, src: Span, dest: int, send_tag: int, source: int | None, recv_tag: int | None) -> Call:
        address, count, e = src
        send = address, count * e.width, self._dest("dest", dest), integer("send_tag", send_tag)
        receive = _address("dst", dst, dst[1], e), dst[1] * e.width, *self.wanted(source, recv_tag, "source", "recv_tag")
        return _native.gocclSendRecv(*send, *receive, e.type)
