"""Bools, complex numbers and records."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from ranks import on_comms

import goccl
from goccl import Code, Op

PARTICLE = np.dtype([("alive", "?"), ("position", "f8", 3), ("id", "i4")], align=True)


@on_comms(3)
def test_complex_numbers_and_bools_reduce(comm: goccl.Comm) -> None:
    for dtype in "FD":
        product = np.full(5, [1 + 2j, 3j, 2 - 1j][comm.rank], dtype)
        comm.all_reduce(product, op=Op.PROD)
        assert_array_equal(product, -9 + 12j)
    for op in (Op.BITAND, Op.BITXOR, Op.SUM):
        raw = np.array([2 << comm.rank, 0], "u1")
        comm.all_reduce(raw.view(bool), op=op)
        assert raw.tolist() == [1, 0]


@on_comms(2)
def test_records_match_by_layout(comm: goccl.Comm) -> None:
    nested = np.dtype([("a", "?"), ("b", [("x", "f8"), ("yz", "f8", (2, 1))]), ("c", "i4")], align=True)
    mine = np.full(2 * PARTICLE.itemsize, comm.rank, "u1").view(PARTICLE)  # The ranks' padding differs.
    mine["alive"], mine["position"], mine["id"] = True, 0.5, 7
    comm.verify(mine.view(nested) if comm.rank else memoryview(mine))

    mine["id"] = comm.rank
    everyone = np.zeros(3, PARTICLE)
    view = nested if comm.rank else PARTICLE
    comm.all_gather(everyone.view(view), mine[: comm.rank + 1].view(view), counts=[1, 2])
    assert everyone["id"].tolist() == [0, 1, 1]

    union = np.dtype({"names": ["i", "f"], "formats": ["i4", "f8"], "offsets": [0, 0]})
    for dtype in (union, [("h", ml_dtypes.bfloat16), ("s", "S3"), ("u", "U2"), ("t", "m8[ns]"), ("g", "g"), ("b", ">i2")]):
        raw = np.full(2 * np.dtype(dtype).itemsize, comm.rank, "u1")
        comm.broadcast(raw.view(dtype), root=1)
        assert_array_equal(raw, 1)


@on_comms(2)
def test_a_mismatch_describes_both_records(comm: goccl.Comm) -> None:
    dtype = np.dtype(["f8,i4", "i8,f4"][comm.rank], align=True)
    with pytest.raises(goccl.Error) as caught:
        comm.all_gather(np.zeros(6, dtype), np.zeros(3, dtype))
    assert caught.value.code == Code.MISMATCH
    assert "3 × {float64, int32}" in str(caught.value) and "3 × {int64, float32}" in str(caught.value)  # noqa: RUF001


@on_comms(1)
def test_a_field_of_objects_is_named(comm: goccl.Comm) -> None:
    with pytest.raises(TypeError, match=r"the field parts\.name of buf holds Python objects"):
        comm.broadcast(np.zeros(1, [("id", "i4"), ("parts", [("name", "O")], 2)]), root=0)
