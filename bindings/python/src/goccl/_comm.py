"""Communicators."""

import ctypes
import time
from collections.abc import Callable
from types import TracebackType
from typing import Any, NoReturn

from . import _native
from ._buffers import Data, span_of
from ._fast import accelerated
from ._handle import Handle, Params, c_id, c_params, make
from ._library import Error, check, integer, load
from ._messages import Status, new_array
from ._native import Call
from ._operations import Group, Operations
from ._refusal import bad_argument_fails_all_ranks, fails_all_ranks
from ._signatures import NO_PEER, UniqueId
from ._spec import Code
from ._work import Work


@accelerated("group", "start")
class Comm(Operations):
    """One rank's communicator, from `init`, `init_rank` or `init_all`.

    All ranks make the same collectives in the same order. Calls block, and release the GIL. The
    destination comes before the source. Buffers are contiguous in C order, and their shapes are ignored.

    Threads take turns in collectives. Any number of them may send and receive meanwhile.

    An exception in a collective or a send fails the communicator on all ranks. One in a receive may
    end only that receive, which `check` tells. For a bad argument to any of these calls, this rank
    gets a TypeError or ValueError, and the others an Error that names this rank.
    A bad argument to `alloc` or `set_timeouts` leaves the communicator usable.
    """

    def __init__(self, handle: Handle | None) -> None:
        if not isinstance(handle, Handle):
            raise TypeError("goccl: a Comm comes from init, init_rank or init_all")
        self._handle = handle

    def __repr__(self) -> str:
        return f"<goccl.Comm: rank {self.rank} of {self.size}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("goccl: a communicator cannot be copied or pickled: each process makes its own")

    def __enter__(self) -> "Comm":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if kind is not None and not self._handle.is_idle():
            self.abort()  # its peers may never end the started calls
        self.close()

    def _issue(self, call: Call, held: list[object], timeout: float | None = None) -> None:
        call.held = held
        if timeout is None:
            self._handle.run((call,))
        else:
            self._handle.receive_within(call, timeout)

    @property
    def rank(self) -> int:
        """This rank's number, from 0."""
        return self._handle.rank

    @property
    def size(self) -> int:
        """The number of ranks."""
        return self._handle.size

    def live(self) -> list[int]:
        """Return the ranks that took part in the last collective. With recovery on, dead ranks are missing."""
        return self._handle.live()

    @fails_all_ranks
    def group(self, record: Callable[[Group], object]) -> None:
        """Run several calls together, and wait for all of them.

        `record` is called at once with a Group, on which it makes the calls:

            comm.group(lambda g: (g.send(outgoing, right), g.recv(incoming, left)))

        If `record` raises, no call runs and the communicator fails.
        """
        self._handle.run(self._record(record))

    @fails_all_ranks
    def start(self, record: Callable[[Group], object]) -> Work:
        """Like `group`, but return at once. The calls run in the background; wait for them with the Work."""
        return self._handle.start(self._record(record), None)

    @bad_argument_fails_all_ranks
    def try_probe(self, peer: int | None, *, tag: int | None = 0) -> Status | None:
        """Like probe, but return None at once if there is no such message."""
        found, status = ctypes.c_int(), Status()
        places = ctypes.byref(found), ctypes.byref(status._fields)
        check(load().gocclTryProbe(*self._calls.wanted(peer, tag), *places, self._handle.value))
        return status if found else None

    @bad_argument_fails_all_ranks
    def recv_array(
        self, peer: int | None, *, tag: int | None = 0, dtype: Any = None, timeout: float | None = None
    ) -> tuple[Any, Status]:
        """Receive a message of any length into a new NumPy array of one dimension. Return that and its Status.

        Without `dtype`, the array has the message's type. Records, bfloat16 and 8-bit floats need it.
        """
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            probed = self.probe(peer, tag=tag, timeout=None if deadline is None else deadline - time.monotonic())
            array = new_array(probed, dtype)
            if probed.rank == NO_PEER:
                return array, probed
            try:
                status = self.recv_up_to(array, probed.rank, tag=probed.tag, timeout=0)
            except Error as error:
                # Another thread may have taken the message. Then there is none, or the next one may be longer.
                if error.code not in (Code.TIMEOUT, Code.MISMATCH):
                    raise
                self.check()
            else:
                return array[: status.count], status

    def check(self) -> None:
        """Raise the Error that has failed the communicator, if there is one. Some errors of a receive leave it usable."""
        check(load().gocclCommCheck(self._handle.value))

    @fails_all_ranks
    def verify(self, buf: Data) -> None:
        """Raise an Error with Code.INCONSISTENT_DATA unless all ranks hold the same elements. The communicator stays usable."""
        held: list[object] = []
        address, count, e = span_of("buf", buf, False, held)
        check(self._handle.call(load().gocclVerifyElements, address, count * e.width, e.type, self._handle.value))

    @fails_all_ranks
    def split(self, color: int | None, key: int = 0) -> "Comm | None":
        """Give the ranks of each color a new communicator, ordered by key. A rank whose color is None gets None."""
        handle = self._handle.split(color, key)
        return None if handle is None else Comm(handle)

    def shrink(self) -> "Comm":
        """Give the survivors a new communicator, even if this one has failed. Afterwards this one can only be closed."""
        return Comm(self._handle.derive(load().gocclCommShrink))

    def grow(self) -> "Comm":
        """Return a new communicator of the whole job, once each lost rank's replacement has called `init`."""
        return Comm(self._handle.derive(load().gocclCommGrow))

    def grow_by_id(self, size: int, unique_id: bytes) -> "Comm":
        """Return a new communicator of `size` ranks. This rank keeps its number, and new ranks call `init_rank` with the id."""
        return Comm(self._handle.derive(load().gocclCommGrowById, integer("size", size), c_id(unique_id)))

    def alloc(self, nbytes: int) -> memoryview:
        """Return zeroed shared memory, which saves a copy between ranks on one host. It is freed with its last view."""
        return self._handle.alloc(nbytes)

    def set_timeouts(self, *, op: float | None = None, node: float | None = None, job: float | None = None) -> None:
        """Change this rank's timeouts, in seconds. 0 turns one off, and None leaves it as it is.

        A call that makes no progress for `op` logs a warning. A rank that is silent for `node`
        counts as dead. A call that has waited for `job` fails. They start as GOCCL_TIMEOUT sets them.
        """
        self._handle.set_timeouts("set_timeouts", op=op, node=node, job=job)

    def abort(self) -> None:
        """Fail the communicator on all ranks, and end the calls in progress."""
        self._handle.abort()

    def close(self) -> None:
        """Free the communicator. Closing twice does nothing.

        It first waits for this rank's started collectives and pending sends, and then cancels the receives that have no message.
        """
        self._handle.close()


_native.register(Error, Group, Work)


def init(*, params: Params | None = None) -> Comm:
    """Join the job that a launcher started. Without one, the size is 1. `params` override the environment."""
    return Comm(make(lambda place: load().gocclCommInit(place, c_params(params))))


def new_unique_id(*, params: Params | None = None) -> bytes:
    """Return an id for one `init_rank` on each rank. They meet at this process. Keep the id private: it holds their secret."""
    unique_id = UniqueId()
    check(load().gocclGetUniqueIdConfig(ctypes.byref(unique_id), c_params(params)))
    return bytes(unique_id)


def init_rank(size: int, unique_id: bytes, rank: int, *, params: Params | None = None) -> Comm:
    """Join the ranks that have the same id, and return once all have arrived."""
    arguments = integer("size", size), c_id(unique_id), integer("rank", rank), c_params(params)
    return Comm(make(lambda place: load().gocclCommInitRankConfig(place, *arguments)))


def init_all(size: int, *, params: Params | None = None) -> list[Comm]:
    """Make `size` ranks, all in this process. Each needs a thread of its own for its blocking calls."""
    places = (ctypes.c_void_p * integer("size", size, 1, 2**20))()
    check(load().gocclCommInitAll(places, size, c_params(params)))
    return [Comm(Handle(value)) for value in places if value]
