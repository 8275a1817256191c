"""Started calls.

The thread that waits for a work advances it and collects its result. The completer, one thread for
the process, does so only for works that have a callback, or that the program has dropped.

The extension ends a work that has succeeded, without a lock, unless `_needs_collecting` is set. So Python code
sets that before it looks whether the work has ended. From then on only `_collect_result` ends it, under its lock.
"""

import atexit
import collections
import copy
import logging
import math
import os
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from . import _native
from ._fast import accelerated
from ._library import Error, check, enable_signal_checks, interruptions, last_error, list_ranks, load
from ._lifetime import keep_alive
from ._native import COLLECTIVES, RECEIVES
from ._spec import Code

if TYPE_CHECKING:
    from ._handle import Handle

# How long the end of a failed call, or of a callback at exit, is waited for.
_GRACE = 2.0

CANCEL_IF_DROPPED = object()
"""A receive that holds this is cancelled if an exception keeps its work from the caller."""


@accelerated("wait")
class Work(_native.Request):
    """The calls of one `Comm.start`. Do not touch their buffers until they have ended.

    It keeps those alive, and at their size, until `wait` or `done` has seen the end, or a callback runs.
    """

    # The extension makes a work without __init__. Most works succeed without setting any of these.
    _error: Exception | None = None
    _live: list[int] | None = None  # It is set only with recovery on.
    _finish: Callable[["Work"], None] | None = None
    _callbacks: tuple[Callable[["Work"], object], ...] = ()

    @property
    def _lock(self) -> threading.RLock:
        """It guards the callbacks, and the collecting of the result."""
        lock: threading.RLock = vars(self).setdefault("_own_lock", threading.RLock())
        return lock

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
            raise _copy_of(self._error)

    def cancel(self) -> None:
        """End the receives and probes whose messages have not arrived. Other calls go on, and the communicator stays usable.

        `wait` then raises an Error with Code.ABORTED, or returns if the messages came first.
        """
        load().gocclWorkCancel(self._handle)  # It fails only if the result has been collected.

    def live(self) -> list[int]:
        """Wait, and return the ranks that took part in the last collective."""
        self.wait()
        return list(range(self._comm.size) if self._live is None else self._live)

    def add_done_callback(self, callback: Callable[["Work"], object]) -> None:
        """Call `callback(work)` once the calls have ended.

        It runs on a thread that waits for the work, or on goccl's one background thread, so it must not block.
        """
        # Testing the work lets a receive learn of a dead rank. A callback starts no timeout for a send or a receive.
        if self._await(0) or not self._add_callback(callback, is_waiting=self._kinds == COLLECTIVES):
            _run_in_turn(callback, self)

    def _add_callback(self, callback: Callable[["Work"], object], is_waiting: bool) -> bool:
        """Report False, and add nothing, if the work has ended. `is_waiting` is as in `_watch`."""
        self._needs_collecting = True
        with self._lock:
            if self._ended:
                return False
            self._callbacks += (callback,)
            self._watch(is_waiting)
        return True

    def _finish_with(self, finish: Callable[["Work"], None]) -> "Work":
        """Have `finish` run after success, before anybody hears of it. No other thread may have the work yet."""
        self._needs_collecting = True
        if self._ended:
            finish(self)
        else:
            self._finish = finish
        return self

    def _watch(self, is_waiting: bool = False) -> None:
        """Have the completer collect the result, unless a waiter does.

        With `is_waiting`, the library's background thread takes the calls over at once, and their timeouts run.
        """
        self._needs_collecting = True
        handle = self._handle
        if handle:
            _watched[handle] = self
        if handle and _completer is not None and not _stopped:
            notify = load().gocclWorkNotify if is_waiting else load().pythonWorkNotify
            notify(handle, _completer.writer, handle)  # It fails if the result has been collected.
        if self._ended:
            _watched.pop(handle, None)

    def _abandon(self) -> None:
        """The extension calls this if the program drops the work before its end."""
        if self._held is CANCEL_IF_DROPPED:
            self.cancel()
        self._watch()

    def _await(self, timeout: float, cancels: bool = False) -> bool:
        """Report whether the calls have ended within the timeout. With `cancels`, receives end then at the latest."""
        if self._ended and not interruptions:
            return True
        seconds = -1.0 if timeout == math.inf else max(0.0, float(timeout))
        try:
            check(0)
            enable_signal_checks()
            # If another thread has collected the result meanwhile, the handle is refused.
            result = load().pythonWorkWait(self._handle, seconds, cancels)
            check(0)
        except BaseException:
            if not self._ended and (seconds != 0 or cancels or self._kinds != RECEIVES):
                self._give_up()
            raise
        if result == Code.IN_PROGRESS:
            return False
        self._collect_result()
        return True

    def _give_up(self) -> None:
        """End the calls after an interrupted wait. Only receives can end without failing the communicator."""
        lib = load()
        if self._kinds == RECEIVES:
            lib.gocclWorkCancel(self._handle)
        if self._kinds != RECEIVES or lib.gocclWorkWait(self._handle, _GRACE) == Code.IN_PROGRESS:
            self._comm.abort()
            lib.gocclWorkWait(self._handle, _GRACE)
        self._watch()

    def _collect_result(self) -> None:
        """Take the result of calls that the library has ended."""
        lib = load()
        self._needs_collecting = True
        with self._lock:
            handle = self._handle
            if not handle:
                return
            result = lib.gocclWorkWait(handle, 0)
            try:
                if result:
                    raise last_error(result)
                if self._comm.recovers:
                    self._live = list_ranks(lib.gocclWorkLive, handle, self._comm.size)
                if self._finish is not None:
                    self._finish(self)
            except Exception as error:
                self._comm.add_cause(error)
                self._error = error.with_traceback(None)
            callbacks, self._callbacks, self._finish = self._callbacks, (), None
            self._end()
            _watched.pop(handle, None)
        for callback in callbacks:
            _run(callback, self)


def _copy_of(error: Exception) -> Exception:
    """A work never raises the error that it holds, whose traceback would keep the caller's objects alive until a collection."""
    fresh = copy.copy(error)
    if error.__cause__ is not None:
        fresh.__cause__ = error.__cause__
    return fresh


def _run(callback: Callable[[Work], object], work: Work) -> None:
    try:
        callback(work)
    except BaseException as error:
        # SystemExit would end the thread that all other works need.
        if not isinstance(error, Exception) and not on_completer():
            raise
        logging.getLogger("goccl").exception("a work's callback failed")


class _Turns(threading.local):
    waiting: collections.deque[tuple[Callable[[Work], object], Work]] | None = None


_turns = _Turns()


def _run_in_turn(callback: Callable[[Work], object], work: Work) -> None:
    """Run the callback of an ended work. One that such a callback adds runs after it, so that a long chain does not recurse."""
    if _turns.waiting is not None:
        _turns.waiting.append((callback, work))
        return
    _turns.waiting = waiting = collections.deque([(callback, work)])
    try:
        while waiting:
            _run(*waiting.popleft())
    finally:
        _turns.waiting = None


class _Completer(threading.Thread):
    """Collects the results of the works whose handles the library writes to a pipe. A 0 ends it."""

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
        if (work := _watched.get(token)) is not None:
            work._collect_result()


class _Stopper:
    """Ends the completer after the last exit handler, whatever their order, when atexit drops their arguments.

    From then on Python kills a thread that takes the GIL, which aborts the process if that thread is in C++.
    """

    def __del__(self) -> None:
        global _stopped
        _stopped = True
        # The library's own thread must not call a reduction's function from now on.
        for work in _native.pending():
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


# The works that the completer is to collect, by their handles.
_watched: dict[int, Work] = {}
keep_alive(_watched)  # A process may exit while the library uses their buffers.
_starting = threading.RLock()
_completer: _Completer | None = None
_stopped = False


def start_completer() -> None:
    global _completer
    with _starting:
        if _completer is not None or sys.is_finalizing():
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


def pending(comm: "Handle") -> list[Work]:
    """Return a communicator's works whose results have not been collected, oldest first."""
    return [work for work in _native.pending() if work._comm is comm]


def on_completer() -> bool:
    return threading.current_thread() is _completer


def forget() -> None:
    """In a forked child, let go of the parent's thread, locks and callbacks."""
    global _completer, _starting
    _completer, _starting = None, threading.RLock()
    for work in _native.pending():
        vars(work).clear()
    _watched.clear()
