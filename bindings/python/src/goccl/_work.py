"""Started calls, and the one thread that learns of their end."""

import atexit
import ctypes
import itertools
import logging
import math
import os
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from ._library import Error, check, enable_signal_checks, last_error, list_ranks, load
from ._lifetime import keep_alive
from ._messages import COLLECTIVES, RECEIVES
from ._spec import Code

if TYPE_CHECKING:
    from ._handle import Handle

# How long the end of a failed call, or of a callback at exit, is waited for.
_GRACE = 2.0


class Work:
    """The calls of one `Comm.start`. It keeps their buffers alive; do not touch those until the calls have ended."""

    def __init__(self, comm: "Handle", kinds: int, held: object, finish: Callable[[], None] | None) -> None:
        self._comm, self._kinds, self._held, self._finish = comm, kinds, held, finish
        self._handle = ctypes.c_void_p()
        self._token = next(_tokens)
        self._lock = threading.RLock()  # guards the rest
        self._ended = False
        self._error: Exception | None = None
        self._live: list[int] = []
        self._callbacks: list[Callable[[Work], object]] = []

    def done(self) -> bool:
        """Report whether the calls have ended, with or without an error."""
        return self._await(0)

    def wait(self, timeout: float | None = None) -> None:
        """Wait for the calls, and raise their error.

        After `timeout` seconds it raises an Error with Code.IN_PROGRESS, and the calls go on.
        An exception from a signal handler, such as KeyboardInterrupt, aborts the communicator.
        If the work has only receives, it cancels those instead.

        The communicator's timeouts run for sends and receives only during this wait.
        """
        if not self._await(math.inf if timeout is None else timeout):
            raise Error(f"goccl: this wait has timed out after {timeout:g}s, and the work is still in progress", Code.IN_PROGRESS)
        if self._error is not None:
            raise self._error

    def cancel(self) -> None:
        """End the receives and probes whose messages have not arrived. Other calls go on, and the communicator stays usable.

        `wait` then raises an Error with Code.ABORTED, or returns if the messages came first.
        """
        load().gocclWorkCancel(self._handle)  # It fails only if the result has been collected.

    def live(self) -> list[int]:
        """Wait, and return the ranks that took part in the last collective."""
        self.wait()
        return list(self._live)

    def add_done_callback(self, callback: Callable[["Work"], object]) -> None:
        """Call `callback(work)` once the calls have ended.

        It runs on a thread that waits for the work, or on goccl's one background thread, so it must not block.
        """
        if self._kinds & RECEIVES:
            load().gocclWorkWait(self._handle, 0)  # Only a receive that has been tested learns of a death.
        with self._lock:
            if not self._ended:
                self._callbacks.append(callback)
                return
        callback(self)

    def _await(self, timeout: float) -> bool:
        if self._ended:
            return True
        seconds = max(0.0, float(timeout))
        try:
            enable_signal_checks()
            # If another thread has collected the result meanwhile, the handle is refused.
            result = load().pythonWorkWait(self._handle, seconds, False)
            check(0)
        except BaseException:
            if seconds > 0 or self._kinds != RECEIVES:
                give_up(self._comm, self._handle, self._kinds)
            raise
        if result == Code.IN_PROGRESS:
            return False
        self._collect_result()
        return True

    def _subscribe(self) -> None:
        """Have the timeouts of sends and receives run, because the program may be waiting for a callback."""
        if self._kinds != COLLECTIVES and _completer is not None:
            load().gocclWorkNotify(self._handle, _completer.writer, self._token)  # It fails if the result has been collected.

    def _collect_result(self) -> None:
        """Take the result of calls that the library has ended."""
        lib = load()
        with self._lock:
            if self._ended:
                return
            result = lib.gocclWorkWait(self._handle, 0)
            try:
                if result:
                    raise last_error(result)
                self._live = list_ranks(lib.gocclWorkLive, self._handle.value, self._comm.size)
                if self._finish is not None:
                    self._finish()
            except Exception as error:
                self._comm.add_cause(error)
                self._error = error
            self._ended = True
            self._held = self._finish = None
            callbacks, self._callbacks = self._callbacks, []
            _pending.pop(self._token, None)
            lib.gocclWorkDestroy(self._handle)
        for callback in callbacks:
            try:
                callback(self)
            except BaseException as error:
                # SystemExit would end the thread that all other works need.
                if not isinstance(error, Exception) and not on_completer():
                    raise
                logging.getLogger("goccl").exception("a work's callback failed")


class _Completer(threading.Thread):
    """Collects the results of the works whose tokens the library writes to a pipe. A token of 0 ends it."""

    def __init__(self) -> None:
        super().__init__(name="goccl", daemon=True)
        self._reader, self.writer = os.pipe()
        self.start()

    def run(self) -> None:
        while True:
            for token in memoryview(os.read(self._reader, 4096)).cast("Q"):
                if token == 0:
                    return
                self._complete(token)

    def _complete(self, token: int) -> None:
        if (work := _pending.get(token)) is not None:
            work._collect_result()


class _Stopper:
    """Ends the completer after the last exit handler, whatever their order, when atexit drops their arguments.

    From then on Python kills a thread that takes the GIL, which aborts the process if that thread is in C++.
    """

    def __del__(self) -> None:
        global _stopped
        _stopped = True
        # The library's own thread must not call a reduction's function from now on.
        for work in _pending.copy().values():
            if (
                work._kinds & COLLECTIVES
                and work._comm.has_functions
                and load().gocclWorkWait(work._handle, 0) == Code.IN_PROGRESS
            ):
                work._comm.abort()
                load().gocclWorkWait(work._handle, _GRACE)
        if _completer is not None:
            os.write(_completer.writer, bytes(8))
            _completer.join(_GRACE)


_tokens = itertools.count(1)
_pending: dict[int, Work] = {}
keep_alive(_pending)  # A process may exit while the library uses their buffers.
_starting = threading.RLock()
_completer: _Completer | None = None
_stopped = False


def _start_completer() -> None:
    global _completer
    with _starting:
        if _completer is not None:
            return
        try:
            _completer = _Completer()
        except RuntimeError:
            # The first releases of Python 3.12 start no thread in an exit handler.
            if threading.main_thread().is_alive():
                raise
        else:
            atexit.register(lambda _: None, _Stopper())


def has_completer() -> bool:
    """Report whether works' results are collected with nobody waiting for them. That ends when the interpreter shuts down."""
    return _completer is not None and not _stopped


def has_stopped() -> bool:
    """Report whether the interpreter is shutting down, so that the library's threads can no longer run Python code."""
    return _stopped or sys.is_finalizing()


def start(comm: "Handle", kinds: int, begin: Callable[[object], None], held: object, finish: Callable[[], None] | None) -> Work:
    """Have `begin` start calls and store their handle. `finish` runs after success, before anybody hears of it."""
    if _completer is None and not sys.is_finalizing():
        _start_completer()
    work = Work(comm, kinds, held, finish)
    try:
        _pending[work._token] = work
        begin(ctypes.byref(work._handle))
    finally:
        if not work._handle:
            _pending.pop(work._token, None)
        elif _completer is not None and not _stopped:
            check(load().pythonWorkNotify(work._handle, _completer.writer, work._token))
    return work


def give_up(comm: "Handle", handle: ctypes.c_void_p, kinds: int) -> None:
    """End the calls of a work whose wait has been interrupted. Only receives can end without failing the communicator."""
    lib = load()
    if kinds == RECEIVES:
        lib.gocclWorkCancel(handle)
        if lib.gocclWorkWait(handle, _GRACE) != Code.IN_PROGRESS:
            return
    comm.abort()
    lib.gocclWorkWait(handle, _GRACE)


def pending(comm: "Handle") -> list[Work]:
    return [work for work in _pending.copy().values() if work._comm is comm]


def on_completer() -> bool:
    return threading.current_thread() is _completer


def forget() -> None:
    """In a forked child, let go of the parent's thread and locks."""
    global _completer, _starting
    _completer, _starting = None, threading.RLock()
    for work in _pending.values():
        work._lock = threading.RLock()
    _pending.clear()
