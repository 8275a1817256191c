"""Each fast path gives what its reference does. The extension's references are the Python methods that it has replaced."""

import array
import ctypes
import gc
import inspect
import itertools
import pydoc
import sys

import numpy as np
import torch
import torch.distributed as dist
from numpy.testing import assert_array_equal
from ranks import on_comms, on_groups

import goccl
from goccl import Op
from goccl._spec import OPS
from goccl.torch._collectives import Collectives


def python_frames(call):
    """Return the names of the package's Python functions that a call runs."""
    names = []
    sys.setprofile(lambda frame, event, _: event == "call" and "goccl/_" in frame.f_code.co_filename and names.append(frame))
    try:
        call()
    finally:
        sys.setprofile(None)
    return [frame.f_code.co_name for frame in names]


def calls(comm, op):
    """Each call takes a rank's first block and all its blocks, of dst and of src, wrapped in some way."""
    root, after, before = comm.size - 1, (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size
    is_root = comm.rank == root
    return [
        lambda c, d, s, ds, ss: c.all_reduce(ds, ss, op=op),
        lambda c, d, s, ds, ss: c.all_reduce(ss, op=op),
        lambda c, d, s, ds, ss: c.reduce(ds if is_root else None, ss, op=op, root=root),
        lambda c, d, s, ds, ss: c.reduce_scatter(d, ss, op=op),
        lambda c, d, s, ds, ss: op is Op.AVG or c.scan(ds, ss, op=op),
        lambda c, d, s, ds, ss: op is Op.AVG or c.exclusive_scan(ss, None, op=op),
        lambda c, d, s, ds, ss: c.broadcast(ss, root=root),
        lambda c, d, s, ds, ss: c.all_gather(ds, s),
        lambda c, d, s, ds, ss: c.all_to_all(ds, ss),
        lambda c, d, s, ds, ss: c.gather(ds, s, root=root),
        lambda c, d, s, ds, ss: c.scatter(d, ss if is_root else None, root=root),
        lambda c, d, s, ds, ss: c.send_recv(ds, ss, dest=after, source=before, send_tag=4, recv_tag=None),
        lambda c, d, s, ds, ss: c.send_recv(ss, dest=after, source=before),
        lambda c, d, s, ds, ss: (c.send(ss, after, tag=2), c.recv(ds, None, tag=2), c.barrier()),
    ]


@on_comms(1, 3)
def test_arrays(comm):
    gc.disable()  # A collection would run a callback of the package.
    comm.barrier()
    for letter in "?bBhHiIlLqQefdFD":
        kind = goccl.Type[np.dtype(letter).name.upper()]
        for op, issue in itertools.product(sorted(OPS[kind])[:: 1 if letter in "?if" else 4], [None, comm.group]):
            for call in calls(comm, op):
                results = []
                # A View takes the reference.
                for wrap in (lambda buffer: buffer, lambda buffer, kind=kind: goccl.view(buffer, kind)):
                    dst, src = np.zeros(2 * comm.size, letter), ((np.arange(2 * comm.size) + comm.rank) % 3).astype(letter)
                    buffers = [wrap(buffer) for buffer in (dst[:2], src[:2], dst, src)]

                    def record(c, call=call, buffers=buffers):
                        call(c, *buffers)

                    frames = python_frames(lambda issue=issue, record=record: issue(record) if issue else record(comm))
                    assert results or frames == []
                    results.append((dst, src))
                assert_array_equal(*results)


@on_comms(2)
def test_a_small_started_call_runs_no_python_of_the_package(comm):
    gc.disable()
    comm.barrier()
    data = array.array("i", [1])
    assert python_frames(lambda: comm.start(lambda g: g.all_reduce(data)).wait()) == [] and data[0] == 2


@on_comms(2)
def test_buffers_that_only_look_usual(comm):
    class Union(ctypes.Union):  # Its format is that of one byte.
        _fields_ = (("whole", ctypes.c_int64), ("real", ctypes.c_double))

    unions = (Union * 3)(*((comm.rank + i,) for i in range(3)))
    comm.broadcast(unions, root=1)
    assert [union.whole for union in unions] == [1, 2, 3]
    with memoryview(data := bytearray([1, 1]))[:1] as first:
        work = comm.start(lambda g: g.all_reduce(first))
    work.wait()
    assert list(data) == [2, 1]


@on_comms(2)
def test_calls_leak_no_references(comm):
    data = np.ones(1)
    watched = [data, comm, comm._handle, goccl.Work, goccl.Group, goccl.Envelope]

    def counts_after(turns):
        for _ in range(turns):
            comm.all_reduce(data, op=Op.MAX)
            comm.all_reduce(dst=data, op=Op.MAX)
            comm.start(lambda g: (g.send(data, 1 - comm.rank), g.barrier())).wait()
            comm.recv(data, 1 - comm.rank)
        gc.collect()
        return [sys.getrefcount(item) for item in watched]

    assert counts_after(1) == counts_after(50)


def test_help_shows_the_references():
    assert str(inspect.signature(goccl.Comm.reduce)) == "(self, /, dst, src, *, root, op=<Op.SUM: 0>, width=None)"
    assert "Return once every rank has called" in pydoc.render_doc(goccl.Comm)
    assert "Wait for the calls, and raise their error." in pydoc.render_doc(goccl.Work)


@on_groups(2)
def test_tensors(rank, size):
    backend = dist.group.WORLD._get_backend(torch.device("cpu"))
    for dtype, op in itertools.product([torch.bool, torch.int16, torch.bfloat16], [dist.ReduceOp.SUM, dist.ReduceOp.MIN]):
        results, options = [], dist.AllreduceOptions()
        options.reduceOp = op
        for methods in (type(backend), Collectives):
            data, got = (torch.arange(5) % (rank + 2)).to(dtype), torch.zeros(5, dtype=dtype)
            receive = methods.recv(backend, [got], 1 - rank, 3)
            methods.send(backend, [data], 1 - rank, 3).wait()
            methods.allreduce(backend, [data], options).wait()
            results.append((receive.result()[0].tolist(), receive._source_rank(), data.tolist()))
        assert results[0] == results[1]
    assert backend.sequence == 36
