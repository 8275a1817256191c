"""Keeps the library's objects alive for as long as any Python code can reach them."""

import ctypes
import sys
from collections.abc import Callable

_untrack = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyObject_GC_UnTrack", ctypes.pythonapi))

keep_alive = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))
"""Have an object outlast the interpreter's shutdown, since the library may still use it."""

call_after_shutdown = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(("Py_AtExit", ctypes.pythonapi))
"""Have a C function called once no more Python code can run."""


class Owner:
    """Frees a handle or an address when the object that holds the owner is deallocated.

    The garbage collector runs the finalizers of a cycle in any order, so a `__del__` or a
    `weakref.finalize` of the holder could free what a user's `__del__` is about to use.
    An owner is hidden from the collector, and so ends only after all those finalizers.
    """

    __slots__ = ("_free", "_value")

    def __init__(self, free: Callable[[int], object], value: int) -> None:
        self._free, self._value = free, value
        _untrack(self)

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        # At shutdown a daemon thread may still be in a call. The default argument outlasts the module's names.
        if not is_finalizing():
            self._free(self._value)
