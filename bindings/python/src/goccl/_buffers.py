"""Finds the address and the elements of a Python buffer."""

import ctypes
import dataclasses
import sys
from typing import TYPE_CHECKING, Any

from ._calls import ELEMENTS, NUMBERS, Element, Span, opaque
from ._spec import SIZES, Type

if TYPE_CHECKING:
    from typing_extensions import Buffer
else:
    Buffer = object


@dataclasses.dataclass(frozen=True)
class View:
    """A buffer whose bytes count as elements of a type. `view` makes one."""

    buffer: Buffer
    type: Type


def view(buffer: Buffer, type: Type) -> View:
    """Have calls take a buffer's bytes as `type`, such as bfloat16, which Python's buffers cannot describe."""
    return View(buffer, Type(type))


Data = Buffer | View

_KINDS = {**dict.fromkeys("bhilqn", "int"), **dict.fromkeys("BHILQNc", "uint"), **dict.fromkeys("efd", "float")}
_KINDS.update(Zf="complex", Zd="complex", F="complex", D="complex")
_NATIVE = "@=" + ("<" if sys.byteorder == "little" else ">!")


def _element(memory: memoryview) -> Element:
    code = memory.format.lstrip(_NATIVE)
    if code in _KINDS:
        return ELEMENTS[f"{_KINDS[code]}{8 * memory.itemsize}"]
    if code == "?":
        return ELEMENTS["bool"]
    if code == "O" or code.startswith("T{") and any("O" in field for field in code.split(":")[::2]):
        raise TypeError("goccl: a buffer of Python objects means nothing to another process")
    return opaque(f"the format {memory.format!r}", memory.itemsize)


class _Exported(ctypes.Structure):
    """A Py_buffer, of which only the address matters."""

    _fields_ = (("address", ctypes.c_void_p), ("rest", ctypes.c_ssize_t * 15))


_get_buffer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p, ctypes.c_int)(
    ("PyObject_GetBuffer", ctypes.pythonapi)
)
_release_buffer = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyBuffer_Release", ctypes.pythonapi))


def span_of(name: str, buffer: Data, writes: bool, held: list[object]) -> Span:
    """Describe a buffer. It cannot move or be resized while `held` lasts."""
    source: Any = buffer
    element = None
    if isinstance(buffer, View):
        source, element = buffer.buffer, NUMBERS[buffer.type]
    try:
        memory = memoryview(source)
    except TypeError:
        raise TypeError(f"goccl: {name} is a {type(source).__name__}, not an array or another buffer") from None
    except ValueError:
        # NumPy does not export the arrays of ml_dtypes, or of dates.
        dtype = source.dtype
        memory = memoryview(source.view(f"u{dtype.itemsize}"))
        element = element or ELEMENTS.get(dtype.name) or opaque(dtype.name, dtype.itemsize)
    if not memory.c_contiguous:
        raise ValueError(f"goccl: {name} is not contiguous in C order: copy it first, as numpy.ascontiguousarray does")
    if writes and memory.readonly:
        raise ValueError(f"goccl: {name} is read-only")
    element = element or _element(memory)
    count, rest = divmod(memory.nbytes, SIZES[element.type] * element.width or 1)
    if rest:
        raise ValueError(f"goccl: {name} has {memory.nbytes} bytes, which is not a whole number of {element.name}")
    exported = _Exported()
    _get_buffer(memory, ctypes.byref(exported), 0)
    address = exported.address or 0
    _release_buffer(ctypes.byref(exported))
    held.append(memory)
    return address, count, element
