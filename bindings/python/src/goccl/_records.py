"""Describes NumPy's records, strings and dates to the library, as structs."""

import ctypes
import functools
import itertools
import math
from typing import Any

from ._calls import ELEMENTS, Element
from ._library import check, load
from ._spec import Type


class _Field(ctypes.Structure):
    """A gocclField_t."""

    _fields_ = (("offset", ctypes.c_size_t), ("type", ctypes.c_int), ("count", ctypes.c_size_t))


def _struct(size: int, fields: list[_Field]) -> int:
    made = ctypes.c_int()
    check(load().gocclTypeCreateStruct(ctypes.byref(made), size, (_Field * len(fields))(*fields), len(fields)))
    return made.value


def _is_union(dtype: Any) -> bool:
    spans = sorted((offset, offset + field.itemsize) for field, offset, *_ in map(dtype.fields.get, dtype.names))
    return any(start < end for (_, end), (start, _) in itertools.pairwise(spans))


def _type_of(dtype: Any) -> int:
    """Return the library's number for a dtype. What it has no type for counts as bytes."""
    if dtype.subdtype is not None:
        fields = [_Field(0, _type_of(dtype.base), math.prod(dtype.shape))]
    elif dtype.names is not None and not _is_union(dtype):
        fields = [_Field(offset, _type_of(field), 1) for field, offset, *_ in map(dtype.fields.get, dtype.names)]
    elif dtype.isnative and dtype.name in ELEMENTS:
        fields = [_Field(0, ELEMENTS[dtype.name].type, ELEMENTS[dtype.name].width)]
    elif dtype.isnative and dtype.kind in "mM":
        fields = [_Field(0, Type.INT64, 1)]
    elif dtype.isnative and dtype.kind == "U":
        fields = [_Field(0, Type.UINT32, dtype.itemsize // 4)]
    else:
        fields = [_Field(0, Type.UINT8, dtype.itemsize)]
    return _struct(dtype.itemsize, fields)


@functools.lru_cache
def element_of(dtype: Any) -> Element:
    """Describe the elements of a dtype that holds no objects. Only numbers and bools have ops."""
    if dtype.isnative and dtype.name in ELEMENTS:
        return ELEMENTS[dtype.name]
    return Element(str(dtype), _type_of(dtype), 1, dtype.itemsize, {})


def path_to_objects(dtype: Any) -> list[str]:
    """Return the names of the nested fields that lead to a dtype's first Python object or other pointer."""
    dtype = dtype.base
    for name in dtype.names or ():
        if dtype[name].hasobject:
            return [name, *path_to_objects(dtype[name])]
    return []
