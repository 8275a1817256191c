"""libgoccl through ctypes: loading it, its errors, and signals during its calls."""

import ctypes
import functools
import gc
import operator
import os
import threading
from collections.abc import Callable, Generator, Iterable
from ctypes import c_double, c_int, c_void_p

from ._lifetime import call_after_shutdown, keep_alive
from ._signatures import SIGNATURES
from ._spec import Code

INT_MAX = 2**31 - 1


class Error(RuntimeError):
    """A call has failed. `code` is the kind of error, and `ranks` lists the ranks at fault, if any."""

    __module__ = "goccl"  # as tracebacks and pickles name it

    def __init__(self, message: str, code: Code, ranks: Iterable[int] = ()) -> None:
        super().__init__(message)
        self.code = code
        self.ranks = list(ranks)

    def __reduce__(self) -> tuple[type["Error"], tuple[str, Code, list[int]]]:
        return type(self), (str(self), self.code, self.ranks)


class Timeouts(ctypes.Structure):
    _fields_ = (("op", c_double), ("node", c_double), ("job", c_double), ("heartbeat", c_double))


_Check = ctypes.CFUNCTYPE(c_int, c_void_p)


@functools.cache
def load() -> ctypes.CDLL:
    """Load the library. Children that are forked from now on cannot use it."""
    lib = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "_libgoccl.so"))
    for name, (result, *arguments) in SIGNATURES.items():
        function = getattr(lib, name)
        function.restype = result
        function.argtypes = arguments
    call_after_shutdown(lib.pythonCloseIdle)
    # A collection can start between a call and the reading of its error, and its finalizers can make calls.
    # The interpreter's lock is kept, so that a collection does not become a switch of threads.
    set_aside = ctypes.PyDLL(lib._name).pythonSetAside
    gc.callbacks.append(lambda phase, _: set_aside(phase == "start"))
    return lib


def last_error(result: int) -> Error:
    """Describe the result of this thread's last call."""
    lib, count = load(), c_int()
    ranks = lib.gocclGetLastErrorRanks(ctypes.byref(count))
    return Error(lib.gocclGetLastError(None).decode(errors="replace"), Code(result), (ranks[i] for i in range(count.value)))


def check(result: int) -> None:
    """Raise what a signal handler raised during a call, or else the call's error."""
    if interruptions and threading.current_thread() is threading.main_thread():
        interruption = interruptions[0]
        interruptions.clear()
        raise interruption
    if result:
        raise last_error(result)


def integer(name: str, value: int, low: int = 0, high: int = INT_MAX) -> int:
    """Check an argument for C. ctypes would silently wrap it round."""
    number = operator.index(value)
    if not low <= number <= high:
        raise ValueError(f"goccl: {name} is {number}, not between {low} and {high}")
    return number


def list_ranks(function: Callable[..., int], handle: int | None, size: int) -> list[int]:
    ranks, count = (c_int * size)(), c_int()
    check(function(handle, ranks, size, ctypes.byref(count)))
    return ranks[: count.value]


# Only the main thread writes these two. The first holds what signal handlers have raised during its call.
interruptions: list[BaseException] = []
_installed: list[object] = []


def defer_interruption(error: BaseException) -> None:
    """Have the main thread's call raise an exception such as KeyboardInterrupt, which a callback has had to catch."""
    if not isinstance(error, Exception) and threading.current_thread() is threading.main_thread():
        interruptions.append(error)


def _run_signal_handlers() -> Generator[int, None, None]:
    # Python runs pending handlers as soon as it runs any code. A function would
    # be interrupted before its first try; a generator resumes inside one.
    while True:
        try:
            while True:
                yield len(interruptions)
        except GeneratorExit:
            return
        except BaseException as interruption:
            interruptions.append(interruption)


def enable_signal_checks() -> None:
    """Have the main thread's blocking calls run signal handlers, and give up if one raises."""
    if not _installed and threading.current_thread() is threading.main_thread():
        handlers = _run_signal_handlers()
        next(handlers)
        callback = _Check(handlers.send)
        keep_alive(callback)
        _installed.append(callback)
        load().gocclSetInterruptCheck(callback, None)
