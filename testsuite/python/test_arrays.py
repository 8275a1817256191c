"""The package's own API."""

import array
import contextlib
import gc
import os
import pickle
import signal
import sys
import threading
import weakref

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from ranks import die, on_comms, run, signal_soon

import goccl
from goccl import Code, Op

RECOVERING = {"GOCCL_RECOVERY_ENABLE": "true"}


def fails(code, phrase):
    return pytest.raises(goccl.Error, match=phrase, check=lambda error: error.code is code)


@on_comms(1, 3)
def test_collectives(comm):
    n, me = comm.size, comm.rank
    everyone = np.arange(n * n * 1000.0).reshape(n, n, 1000)
    src, dst = everyone[me], np.empty((n, 1000))
    src.flags.writeable = False
    for issue in (lambda f: f(comm), comm.group, lambda f: comm.start(f).wait()):

        def gives(want, call, out=dst, issue=issue):
            out.fill(-1)
            issue(call)
            assert_array_equal(out, want)

        gives(everyone.sum(0), lambda c: c.all_reduce(dst, src))
        gives(everyone.max(0) if me == 0 else -1, lambda c: c.reduce(None if me else dst, src, root=0, op=Op.MAX))
        gives(everyone[0] if me else -1, lambda c: c.broadcast(dst if me else src, root=0))
        gives(everyone[:, 0], lambda c: c.all_gather(dst, src[0]))
        gives(everyone.mean(0)[me], lambda c: c.reduce_scatter(dst[0], src, op=Op.AVG), dst[0])
        gives(everyone[:, me], lambda c: c.all_to_all(dst, src))
        gives(-1 if me else everyone[:, 0], lambda c: c.gather(None if me else dst, src[0], root=0))
        gives(everyone[0, me], lambda c: c.scatter(dst[0], None if me else src, root=0), dst[0])
        gives(-1, lambda c: c.barrier())
        gives(-1, lambda c: c.all_reduce(dst[:0]))
    comm.start(lambda _: None).wait()


@on_comms(3)
def test_uneven_collectives(comm):
    me, counts = comm.rank, [2, 0, 1]
    out = np.empty(3, "complex64")
    comm.all_gather(out, np.full(counts[me], me + 1j, "complex64"), counts=counts)
    assert_array_equal(out, [1j, 1j, 2 + 1j])
    comm.reduce_scatter(out[: counts[me]], np.arange(3, dtype="complex64"), counts=counts)
    assert_array_equal(out[: counts[me]], [[0, 3], [], [6]][me])
    comm.all_to_all(out, np.full(3 * me, 10 * me, "complex64"), dst_counts=[0, 1, 2])
    assert_array_equal(out, [10, 20, 20])


@on_comms(2)
def test_types_and_buffers(comm):
    me = comm.rank
    narrow = [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
    for dtype in [*"bBhHiIlLqQefdFD", *narrow]:
        data = np.array([me + 1, -1 if np.dtype(dtype).kind != "u" else 1]).astype(dtype)
        want = data + data
        want[0] = 3
        comm.all_reduce(data)
        assert_array_equal(data, want)
    for op, want in {Op.SUM: [0, 1, 1], Op.PROD: [0, 0, 1], Op.BITXOR: [0, 1, 0]}.items():
        flags = np.array([0, me, 1], bool)
        comm.all_reduce(flags, op=op)
        assert flags.view("u1").tolist() == want

    numbers, text, bits, scalar = array.array("i", [me]), bytearray(4), array.array("H", [0x3F80]), np.array(2.0)
    comm.all_reduce(numbers)
    comm.all_gather(text, b"%d!" % me)
    comm.all_reduce(goccl.view(bits, goccl.Type.BFLOAT16))
    comm.all_reduce(scalar)
    assert (numbers[0], text, bits[0], scalar) == (1, b"0!1!", 0x4000, 4)
    for dtype in (">i4", "M8[s]", "U3", [("Odd", "i2"), ("y", "f8")], [("when", "M8[s]"), ("y", "f4")]):
        moved = np.full(2, me).astype(dtype)
        comm.broadcast(moved, root=1)
        assert_array_equal(moved, np.full(2, 1).astype(dtype))


@on_comms(2)
def test_mistakes_outside_a_call_leave_the_communicator_usable(comm):
    x = np.ones(4, "f")
    for kind, phrase, call in [
        (TypeError, "cannot be copied or pickled", lambda: pickle.dumps(comm)),
        (ValueError, "the size is -1", lambda: comm.alloc(-1)),
        (ValueError, "128 bytes, not 2", lambda: goccl.init_rank(1, b"id", 0)),
        (goccl.Error, "did you mean GOCCL_ALGO", lambda: goccl.init(params={"GOCCL_ALG": "Ring"})),
    ]:
        with pytest.raises(kind, match=phrase):
            call()
    kept = []
    comm.group(kept.append)
    with fails(Code.INVALID_USAGE, "record function returned"):
        kept[0].barrier()
    comm.all_reduce(x)
    assert_array_equal(x, 2)


@on_comms(3)
def test_send_and_recv(comm):
    me, got, envelopes = comm.rank, np.empty(1 << 20), []
    comm.group(
        lambda g: (g.send(np.full(1 << 20, float(me)), (me + 1) % 3, tag=me), envelopes.append(g.recv(got, None, tag=None)))
    )
    assert (envelopes[0].rank, envelopes[0].tag, got.min(), got.max()) == ((me - 1) % 3,) * 4
    comm.send(b"me", me)
    assert comm.recv(text := bytearray(2), me).rank == me and text == b"me"


@on_comms(2)
def test_work_keeps_its_buffers_and_reports_its_end(comm):
    if comm.rank == 1:
        comm.recv(bytearray(), 0)
        return comm.all_reduce(np.ones(1 << 20))
    data, called = np.ones(1 << 20), threading.Event()
    alive = weakref.ref(data)
    work = comm.start(lambda g: g.all_reduce(alive()))
    work.add_done_callback(sys.exit)  # it must not end the thread that calls back
    work.add_done_callback(lambda _: called.set())
    del data
    with fails(Code.IN_PROGRESS, "timed out after 0.01s"):
        work.wait(0.01)
    assert not work.done() and alive() is not None
    comm.send(b"", 1)
    assert called.wait(60) and work.done() and work.live() == [0, 1] and alive() is None


@on_comms(3)
def test_errors_name_the_rank(comm):
    with fails(Code.INCONSISTENT_DATA, "rank 1"):
        comm.verify(np.array([0, comm.rank == 1], "complex128"))
    with fails(Code.MISMATCH, "rank 2 passed 2 × float64") as caught:
        comm.start(lambda g: g.all_reduce(np.ones(1 + comm.rank // 2))).wait()
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.ranks, copy.code, str(copy)) == ([2], Code.MISMATCH, str(caught.value))


@on_comms(3, killed=[1])
def test_shrink_and_split(comm):
    part = comm.split(None if comm.rank == 1 else 0, -comm.rank)
    assert part is None if comm.rank == 1 else (part.rank, part.size) == (1 - comm.rank // 2, 2)
    if comm.rank == 1:
        die()
    with fails(Code.RANK_FAILED, "rank 1"):
        comm.barrier()
    with comm.shrink() as left:
        unique_id = bytearray(goccl.new_unique_id() if left.rank == 0 else 128)
        left.broadcast(unique_id, root=0)
        left.grow_by_id(2, bytes(unique_id)).all_reduce(total := np.array([comm.rank + 1]))
        assert total == 4
    with fails(Code.INVALID_ARGUMENT, "destroyed"):
        left.barrier()


@on_comms(3, env=RECOVERING, killed=[0])
def test_recovery(comm):
    comm.barrier()
    if comm.rank == 0:
        die()
    comm.all_reduce(mean := np.array([float(comm.rank)]), op=Op.AVG)
    assert mean == 1.5 and comm.live() == [1, 2]


@on_comms(2)
def test_memory_and_communicators_end_with_their_last_user(comm):
    def descriptors():
        gc.collect()
        comm.barrier()
        files = set()
        for fd in os.listdir("/proc/self/fd"):
            with contextlib.suppress(OSError):  # the listing's own, or one that init is still closing
                status = os.fstat(int(fd))
                files.add((status.st_dev, status.st_ino))
        return files

    before = descriptors()
    tail = np.frombuffer(comm.alloc(1 << 20), "f")[1:]
    tail += 1
    comm.all_reduce(tail)
    assert descriptors() - before and tail.min() == 2
    del tail
    goccl.init_all(2)
    assert descriptors() <= before and len(comm.alloc(0)) == 0


@on_comms(1)
def test_signal_handlers_run_during_a_call(_):
    a, b = goccl.init_all(2)
    signal_soon(lambda *_: b.barrier())
    a.barrier()
    for call in (
        lambda c: c.barrier(),
        lambda c: c.send(bytearray(1 << 20), 1),
        lambda c: c.start(lambda g: g.send(bytearray(1 << 20), 1)).wait(),
        lambda c: c.start(lambda g: g.barrier()).wait(),
        lambda c: c.split(0),
    ):
        a, b = goccl.init_all(2)
        signal_soon(signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            call(a)
        with fails(Code.ABORTED, "rank 0"):
            b.recv(bytearray(1), 0, tag=1)
    a, b = goccl.init_all(2)
    signal_soon(lambda *_: a.close())
    with fails(Code.ABORTED, "rank 0"):
        a.barrier()
    signal_soon(signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        goccl.init_rank(2, goccl.new_unique_id(), 0)


@on_comms(1)
def test_forked_child_gets_errors(_):
    a, b = goccl.init_all(2)
    work = a.start(lambda g: g.barrier())
    if (child := os.fork()) == 0:
        try:
            for call in (a.barrier, work.wait, goccl.init, lambda: a.start(lambda g: g.barrier())):
                with fails(Code.INVALID_USAGE, "forked"):
                    call()
            a.close()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    b.barrier()
    work.wait()


def test_timeouts_and_late_variables():
    def body(rank, folder):
        goccl.init_all(1)
        os.environ["GOCCL_TIMEOUT"] = "job=30ms"
        a, _b = goccl.init_all(2)
        with fails(Code.TIMEOUT, "rank 1 did not arrive within 30ms, the job timeout set by GOCCL_TIMEOUT"):
            a.barrier()
        a, _b = goccl.init_all(2)
        a.set_timeouts(job=0.02)
        with fails(Code.TIMEOUT, "within 20ms, the job timeout set by set_timeouts"):
            a.barrier()

    run(1, body)
