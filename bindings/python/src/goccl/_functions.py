"""Reductions by a Python callable."""

import ctypes
import dataclasses
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _work
from ._buffers import Data, View
from ._calls import MadeOp, Span
from ._library import defer_interruption, integer, load
from ._spec import Op

if TYPE_CHECKING:
    from ._handle import Handle

Reduction = Op | Callable[[Any, Any], Any]

# The formats that a memoryview can be given.
_CASTABLE = frozenset("bBhHiIlLqQnNfd?c")


_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.POINTER(ctypes.c_void_p))


class Function(MadeOp):
    """An op of the library that calls a callable. Whoever makes a call with it must hold it until that call has ended."""

    def __init__(self, comm: "Handle", function: Callable[[Any, Any], Any], buffer: Data, span: Span, width: int | None) -> None:
        if _work.has_stopped():
            raise ValueError("goccl: a reduction cannot call a function once the interpreter is shutting down")
        elements = 1 if width is None else integer("width", width, 1)
        if span[1] % elements:
            raise ValueError(f"goccl: src has {span[1]} elements, which is not a multiple of the width, {width}")
        values = span[2].width  # The library counts so many for each element.
        self._callback = _Callback(_Applier(comm, function, _operand_maker(buffer, width), span[2].size // values))
        super().__init__(comm.value, load().gocclRedOpCreate, load().pythonApply, self._callback, elements * values)
        comm.has_functions = True


@dataclasses.dataclass
class _Applier:
    """The callback of pythonApply. The callable gets copies, since a traceback may outlast the library's memory."""

    comm: "Handle"
    function: Callable[[Any, Any], Any]
    as_operand: Callable[[bytearray], Any]
    value_size: int

    def __call__(self, acc_address: int, next_address: int, count: int, reason: Any) -> None:
        try:
            memory = ctypes.c_char * (count * self.value_size)
            result = bytearray(memory.from_address(acc_address))
            acc = self.as_operand(result)
            returned = self.function(acc, self.as_operand(bytearray(memory.from_address(next_address))))
            if returned is not None:
                acc[:] = returned
            ctypes.memmove(acc_address, memory.from_buffer(result), len(result))
            reason[0] = None
        except BaseException as error:
            self.comm.function_error = error
            defer_interruption(error)
            self._text = ctypes.create_string_buffer(f"{type(error).__name__}: {error}".encode(errors="replace"))
            reason[0] = ctypes.addressof(self._text)


def _operand_maker(buffer: Data, width: int | None) -> Callable[[bytearray], Any]:
    """Return what makes an operand of some bytes: a NumPy array if the call's buffer is one, and otherwise a memoryview."""
    if isinstance(buffer, View):
        return _operand_maker(buffer.buffer, None)
    numpy = sys.modules.get("numpy")
    if numpy is not None and isinstance(buffer, numpy.ndarray | numpy.generic):
        dtype, shape = buffer.dtype, (-1,) if width is None else (-1, width)
        return lambda data: numpy.frombuffer(data, dtype).reshape(shape)
    code: Any = memoryview(buffer).format.lstrip("@")
    return lambda data: memoryview(data).cast(code if code in _CASTABLE else "B")
