"""A communicator of the library, with its lock and its lifetime."""

import contextlib
import ctypes
import functools
import math
import os
import weakref
from collections.abc import Callable, Iterator, Mapping

from . import _native, _work
from ._buffers import plain_formats
from ._calls import Calls
from ._library import INT_MAX, Error, Timeouts, check, enable_signal_checks, integer, interruptions, list_ranks, load
from ._lifetime import Owner
from ._native import RECEIVES, Call
from ._signatures import SPLIT_NOCOLOR, UniqueId
from ._spec import Code

Params = Mapping[str, object]


def c_params(params: Params | None) -> object:
    pairs = [os.fsencode(f"{key}={value}") for key, value in (params or {}).items()]
    if any(0 in pair for pair in pairs):
        raise ValueError("goccl: a parameter has a zero byte")
    return (ctypes.c_char_p * (len(pairs) + 1))(*pairs)


def c_id(unique_id: bytes) -> UniqueId:
    if len(unique_id) != ctypes.sizeof(UniqueId):
        raise ValueError(f"goccl: a unique id has {ctypes.sizeof(UniqueId)} bytes, not {len(unique_id)}")
    return UniqueId.from_buffer_copy(unique_id)


def make(function: Callable[[object], int]) -> "Handle | None":
    """Call a function that stores a new communicator, or none."""
    place = ctypes.c_void_p()
    enable_signal_checks()
    result = function(ctypes.byref(place))
    handle = Handle(place.value) if place.value else None
    check(result)
    return handle


def _prepare_thread() -> None:
    enable_signal_checks()
    _work.start_completer()


@functools.cache
def _bind_extension() -> None:
    load().pythonAttach()
    _native.bind(load()._handle, plain_formats(), interruptions, _prepare_thread)


class Handle(_native.Comm):
    """A communicator whose collectives threads make one at a time. It is closed when nothing refers to it any more.

    The base class has `run` and `start`. Each takes a list or a tuple of calls, which must not change afterwards.
    """

    def __init__(self, value: int) -> None:
        _bind_extension()
        self._lib, self.value = load(), value
        self.rank = self._ask(self._lib.gocclCommUserRank)
        self.size = self._ask(self._lib.gocclCommCount)
        self.recovers = bool(self._ask(self._lib.pythonCommRecovers))
        self.calls = Calls(self.rank, self.size)
        self._renew_lock()
        self._depth = 0  # How many times the thread that has the lock is inside `call`.
        self.has_functions = False  # A call has been given a Python function.
        self.function_error: BaseException | None = None  # What such a function has raised, which has failed the communicator.
        self._owner = Owner(self._lib.gocclCommDestroy, value)
        _open.add(self)

    def _ask(self, function: Callable[..., int]) -> int:
        answer = ctypes.c_int()
        function(self.value, ctypes.byref(answer))
        return answer.value

    def _renew_lock(self) -> None:
        # A signal handler that calls in during its thread's call is refused by the library.
        self._lock = _native.Lock()

    def call(self, function: Callable[..., int], *arguments: object) -> int:
        """Make a collective that has no Call, under the communicator's lock, and return its result."""
        enable_signal_checks()
        with self._lock:
            self._depth += 1
            try:
                return function(*arguments)
            finally:
                self._depth -= 1

    def _check(self, result: int) -> None:
        """The base class calls this if calls have failed, or if a signal handler has raised during them."""
        try:
            check(result)
        except Error as error:
            self.add_cause(error)
            raise

    def receive_within(self, call: Call, timeout: float) -> None:
        if math.isnan(timeout):
            raise ValueError("goccl: timeout is NaN")
        work = self.start((call,), _work.CANCEL_IF_DROPPED)
        try:
            work._await(max(0.0, float(timeout)), cancels=True)
            work.wait()
        except BaseException:
            work.cancel()
            raise

    def derive(self, function: Callable[..., int], *arguments: object) -> "Handle | None":
        return make(lambda place: self.call(function, self.value, *arguments, place))

    def split(self, color: int | None, key: int) -> "Handle | None":
        number = SPLIT_NOCOLOR if color is None else integer("color", color)
        return self.derive(self._lib.gocclCommSplit, number, integer("key", key, -INT_MAX - 1))

    def for_device(self, index: int) -> "Handle":
        """Make a communicator whose calls take the memory of a CUDA device. It is a collective."""
        made = self.derive(self._lib.pythonCommForDevice, integer("the device's index", index))
        assert made is not None
        return made

    @contextlib.contextmanager
    def on_stream(self, stream: int) -> Iterator[None]:
        """Have this thread's calls on a communicator from for_device run on a CUDA stream."""
        with self._lock:
            check(self._lib.pythonSetStream(self.value, stream))
            yield

    def live(self) -> list[int]:
        return list_ranks(self._lib.gocclCommLive, self.value, self.size)

    def set_timeouts(self, setter: str, **seconds: float | None) -> Timeouts:
        """Replace the timeouts that are not None, and return the old ones. Errors say that `setter` set them."""
        old = Timeouts()
        check(self._lib.gocclCommGetTimeouts(self.value, ctypes.byref(old)))
        new = Timeouts.from_buffer_copy(old)
        for name, limit in seconds.items():
            if limit is not None:
                setattr(new, name, limit)
        setters = (None if seconds.get(name) is None else setter.encode() for name in ("node", "job"))
        check(self._lib.pythonSetTimeoutsBy(self.value, ctypes.byref(new), *setters))
        return old

    @contextlib.contextmanager
    def job_timeout(self, seconds: float, setter: str, usual_setter: str) -> Iterator[None]:
        """Give this thread's calls another job timeout for a while."""
        with self._lock:
            old = self.set_timeouts(setter, job=seconds)
            try:
                yield
            finally:
                self.set_timeouts(usual_setter, job=old.job)

    def alloc(self, nbytes: int) -> memoryview:
        place = ctypes.c_void_p()
        check(self._lib.gocclMemAlloc(ctypes.byref(place), integer("the size", nbytes, 0, 2**63 - 1), self.value))
        if not place.value:
            return memoryview(bytearray())
        memory = (ctypes.c_ubyte * nbytes).from_address(place.value)
        memory._owner = Owner(self._lib.gocclMemFree, place.value)  # type: ignore[attr-defined]
        return memoryview(memory).cast("B")

    def refuse(self, error: BaseException) -> None:
        """Fail the communicator on all ranks, which may have made the call that has raised `error` on this one."""
        if isinstance(error, TypeError | ValueError):
            code, reason = Code.INVALID_ARGUMENT, str(error).removeprefix("goccl: ")
        else:
            code, reason = Code.ABORTED, f"{type(error).__name__}: {error}"
        self._lib.pythonRefuse(self.value, code, reason.encode(errors="replace"))  # it fails only if there is nothing to fail

    def add_cause(self, error: Exception) -> None:
        """Give an error of this communicator the traceback of the reduction's function that has caused it, if there is one."""
        if self.function_error is not None:
            error.__cause__ = self.function_error

    def abort(self) -> None:
        self._lib.gocclCommRevoke(self.value)  # it fails only if there is nothing to abort

    def close(self) -> None:
        """Wait for started calls and other threads' calls, but cancel receives. Their errors stay theirs."""
        enable_signal_checks()
        while not self._try_close():
            for work in self._without_receives():
                work._await(math.inf)
        check(0)
        for work in _work.pending(self):
            work._await(0)

    def _try_close(self) -> bool:
        with self._lock:
            if self._depth > 0 or self.is_in_call():
                self.abort()  # A signal handler cannot wait for the call that its own thread is in.
            elif self._without_receives():
                return False  # Their callbacks may start more calls.
            else:
                self._lib.pythonCommDestroy(self.value)
        return True

    def _without_receives(self) -> list[_work.Work]:
        return [work for work in _work.pending(self) if not work._kinds & RECEIVES]

    def is_idle(self) -> bool:
        """Report whether all started calls have ended, except those of works that have only receives."""
        return all(work._kinds == RECEIVES or work.done() for work in _work.pending(self))


_open: weakref.WeakSet[Handle] = weakref.WeakSet()


def _forget() -> None:
    _work.forget()
    for handle in list(_open):
        handle._renew_lock()


os.register_at_fork(after_in_child=_forget)
