"""Finds the address and the elements of a Python buffer."""

import ctypes
import dataclasses
import functools
import struct
import sys
from typing import TYPE_CHECKING, Any

from ._calls import ELEMENTS, NUMBERS, Element, Span, opaque
from ._records import element_of, path_to_objects
from ._spec import Type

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
    """Wrap a buffer so that calls treat its bytes as `type`. Use it for types that NumPy lacks, such as bfloat16."""
    return View(buffer, Type(type))


Data = Buffer | View

_KINDS = {**dict.fromkeys("bhilqn", "int"), **dict.fromkeys("BHILQNc", "uint"), **dict.fromkeys("efd", "float")}
_KINDS.update(Zf="complex", Zd="complex", F="complex", D="complex")
_NATIVE = "@=" + ("<" if sys.byteorder == "little" else ">!")


@functools.lru_cache
def _number(format: str, size: int) -> Element | None:
    """Return the element of a format, if that is a number or a bool."""
    code = format.lstrip(_NATIVE)
    if code in _KINDS:
        return ELEMENTS.get(f"{_KINDS[code]}{8 * size}")
    return ELEMENTS["bool"] if code == "?" else None


def plain_formats() -> dict[str, tuple[int, int]]:
    """Return the type and size of each format that is a number or a bool in this machine's size and byte order."""
    sizes = {code: struct.calcsize(code) for code in "?bhilqnBHILQNcefd"}
    sizes.update(Zf=8, F=8, Zd=16, D=16)
    return {code: (element.type, size) for code, size in sizes.items() if (element := _number(code, size))}


def _export(name: str, source: Any) -> tuple[memoryview, Element]:
    try:
        memory = memoryview(source)
    except TypeError:
        raise TypeError(f"goccl: {name} is a {type(source).__name__}, not an array or another buffer") from None
    except ValueError as error:
        # NumPy does not export the arrays of ml_dtypes, of dates, or of records with either.
        if not hasattr(source, "dtype"):
            raise ValueError(f"goccl: {name} cannot be read: {error}") from None
        element = _described(name, source.dtype)
        return memoryview(source.view(f"V{source.dtype.itemsize}")), element
    return memory, _number(memory.format, memory.itemsize) or _other_element(name, memory)


def _other_element(name: str, memory: memoryview) -> Element:
    # The object differs from the caller's if that is itself a memoryview.
    dtype = getattr(memory.obj, "dtype", None)
    if hasattr(dtype, "hasobject"):
        return _described(name, dtype)
    # A record's format has the names of its fields between colons.
    if any("O" in field for field in memory.format.split(":")[::2]):
        raise _pointer_error(name)
    return opaque(f"the format {memory.format!r}", memory.itemsize)


def _described(name: str, dtype: Any) -> Element:
    if dtype.hasobject:
        path = ".".join(path_to_objects(dtype))
        raise _pointer_error(f"the field {path} of {name}" if path else name)
    return element_of(dtype)


def _pointer_error(what: str) -> TypeError:
    return TypeError(f"goccl: {what} holds Python objects or other pointers, which mean nothing to another process")


class _Exported(ctypes.Structure):
    """A Py_buffer, of which only the address matters."""

    _fields_ = (("address", ctypes.c_void_p), ("rest", ctypes.c_ssize_t * 15))


_get_buffer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p, ctypes.c_int)(
    ("PyObject_GetBuffer", ctypes.pythonapi)
)
_release_buffer = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyBuffer_Release", ctypes.pythonapi))


def span_of(name: str, buffer: Data, writes: bool, held: list[object]) -> Span:
    """Describe a buffer. It cannot move or be resized while `held` lasts."""
    if isinstance(buffer, View):
        memory, element = _export(name, buffer.buffer)[0], NUMBERS[buffer.type]
    else:
        memory, element = _export(name, buffer)
    if not memory.c_contiguous:
        raise ValueError(f"goccl: {name} is not contiguous in C order: copy it first, as numpy.ascontiguousarray does")
    if writes and memory.readonly:
        raise ValueError(f"goccl: {name} is read-only")
    count, rest = divmod(memory.nbytes, element.size or 1)
    if rest:
        raise ValueError(f"goccl: {name} has {memory.nbytes} bytes, which is not a whole number of {element.name}")
    exported = _Exported()
    _get_buffer(memory, ctypes.byref(exported), 0)
    address = exported.address or 0
    _release_buffer(ctypes.byref(exported))
    held.append(memory)
    return address, count, element
