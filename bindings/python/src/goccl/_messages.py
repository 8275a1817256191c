"""Describes messages, and makes arrays for them."""

import ctypes
import importlib
import math
from typing import Any

from ._library import Error
from ._spec import SIZES, Code, Type


class _Fields(ctypes.Structure):
    """A gocclStatus_t."""

    _fields_ = (
        ("rank", ctypes.c_int),
        ("tag", ctypes.c_int),
        ("count", ctypes.c_size_t),
        ("bytes", ctypes.c_size_t),
        ("type", ctypes.c_int),
    )


class Status:
    """Describes a message, like an MPI_Status. `rank` and `tag` are -1 until its receive or probe has ended."""

    __slots__ = ("_fields", "_width")

    def __init__(self) -> None:
        self._fields = _Fields(-1, -1)
        self._width = 1  # of the receive's element

    @property
    def rank(self) -> int:
        """The sender."""
        return int(self._fields.rank)

    @property
    def tag(self) -> int:
        return int(self._fields.tag)

    @property
    def count(self) -> int:
        """The number of elements."""
        return int(self._fields.count) // self._width

    @property
    def nbytes(self) -> int:
        return int(self._fields.bytes)

    @property
    def type(self) -> Type:
        """The elements' type. It is UINT8 for records."""
        return Type(self._fields.type)

    def __repr__(self) -> str:
        return f"Status(rank={self.rank}, tag={self.tag}, count={self.count}, nbytes={self.nbytes}, type={self.type.name})"


def new_array(status: Status, dtype: Any) -> Any:
    """Return a NumPy array with room for a message. A dtype of None stands for the message's type."""
    numpy = importlib.import_module("numpy")
    if dtype is None:
        name = status.type.name.lower()
        is_record = status.nbytes != status.count * SIZES[status.type]
        if is_record or not hasattr(numpy, f"{name}_" if status.type is Type.BOOL else name):
            held = "records" if is_record else name
            raise Error(f"goccl: the message from rank {status.rank} holds {held}: receive it with a dtype", Code.INVALID_USAGE)
        dtype = name
    return numpy.empty(math.ceil(status.nbytes / (numpy.dtype(dtype).itemsize or 1)), dtype)
