"""libgoccl's communicators for a device, on the CUDA driver's double. testsuite/interop puts that on the library path."""

import ctypes
import signal
import time
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.distributed as dist
from ranks import die, on_comms, on_groups, signal_soon

import goccl
from goccl import Code, Op
from goccl._calls import ELEMENTS


class Device:
    """A device communicator, with a stream and pinned arrays, which both a kernel and NumPy can use."""

    def __init__(self, comm):
        self.handle = comm._handle.for_device(0)
        self.calls, self._driver, stream = self.handle.calls, ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        ordinal, context = ctypes.c_int(), ctypes.c_void_p()
        assert self._driver.cuDeviceGet(ctypes.byref(ordinal), 0) == 0
        assert self._driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), ordinal) == 0
        assert self._driver.cuCtxSetCurrent(context) == 0
        assert self._driver.cuStreamCreate(ctypes.byref(stream), 1) == 0
        self.stream = stream.value

    def array(self, values):
        address = ctypes.c_void_p()
        assert self._driver.cuMemAllocHost_v2(ctypes.byref(address), ctypes.c_size_t(4 * len(values))) == 0
        array = np.frombuffer((ctypes.c_float * len(values)).from_address(address.value), "f")
        array[:] = values
        return array

    def start(self, *calls):
        with self.handle.on_stream(self.stream):
            return self.handle.start(calls, None)

    def sum(self, array):
        return self.calls.all_reduce(span(array), span(array), Op.SUM)


def span(array):
    return array.ctypes.data, array.size, ELEMENTS["float32"]


def blames(rank, code, phrase=None):
    return pytest.raises(goccl.Error, match=phrase, check=lambda error: (error.code, error.ranks) == (code, [rank]))


@on_comms(1, 3)
def test_collectives(comm):
    d, rank, size = Device(comm), comm.rank, comm.size
    everyone, root = np.arange(2 * size * size, dtype="f").reshape(size, 2 * size), size - 1
    total = everyone.sum(0)
    for make in (lambda *calls: d.handle.run(calls), lambda *calls: d.start(*calls).wait()):
        mine, reduced, shared, summed = (d.array(everyone[rank]) for _ in range(4))
        gathered, block = d.array(np.zeros(everyone.size)), d.array([0, 0])
        make(d.sum(summed))
        make(d.calls.reduce(span(reduced), span(reduced), Op.SUM, root))
        make(d.calls.broadcast(span(shared), root), d.sum(mine[:0]))
        make(d.calls.all_gather(span(gathered), span(mine)), d.calls.reduce_scatter(span(block), span(mine), Op.SUM))
        assert (summed == total).all() and (reduced == (total if rank == root else mine)).all()
        assert (shared == everyone[root]).all() and (gathered == everyone.ravel()).all()
        assert (block == total[2 * rank : 2 * rank + 2]).all()
    d.handle.close()
    comm.barrier()


@on_comms(2)
def test_started_calls_wait_for_no_peer_and_end_by_themselves(comm):
    d, ended = Device(comm), []
    arrays = [d.array([i]) for i in range(20)]
    if comm.rank == 1:
        comm.barrier()
    works = [d.start(d.sum(array)) for array in arrays]
    works[-1].add_done_callback(ended.append)
    if comm.rank == 0:
        assert not works[0].done()
        comm.barrier()
    while not ended:
        time.sleep(0.01)
    assert [array[0] for array in arrays] == [2 * i for i in range(20)] and works[0].live() == [0, 1]
    d.handle.close()


@on_groups(2)
def test_a_groups_barrier_ends_after_its_calls_on_the_device(rank, size):
    """PyTorch has no CUDA here, so the test gives the group its device communicator."""
    connection = dist.group.WORLD._get_backend(torch.device("cpu")).connection
    connection._device_comm = d = Device(SimpleNamespace(_handle=connection.collectives))
    for barrier in (dist.barrier, lambda: dist.barrier(async_op=True).wait()):
        array = d.array([1])
        if rank == 0:
            d.start(d.sum(array))
        barrier()
        if rank == 1:
            time.sleep(0.2)
            d.start(d.sum(array)).wait()
        assert array[0] == 2


@on_comms(3)
def test_a_mismatch_shows_both_calls(comm):
    d = Device(comm)
    with pytest.raises(goccl.Error, match=r"\[mismatch") as caught:
        d.start(d.sum(d.array([1] * (4 + comm.rank // 2)))).wait()
    assert "4 × float32" in str(caught.value) and "5 × float32" in str(caught.value)
    comm.barrier()


@on_comms(3, killed=[1])
def test_a_dead_rank_is_named(comm):
    d = Device(comm)
    array = d.array([1])
    comm.barrier()
    if comm.rank == 1:
        time.sleep(0.2)
        die()
    with blames(1, Code.RANK_FAILED):
        d.handle.run([d.sum(array)])
    d.handle.close()


@on_comms(2, env={"GOCCL_TIMEOUT": "job=20s"})
def test_one_rank_fails_the_others(comm):
    def interrupt(d, array):
        signal_soon(signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            d.handle.run([d.sum(array)])

    def gather(d, array):
        with pytest.raises(goccl.Error, match="does not have this gather"):
            d.handle.run([d.calls.gather(None, span(array), 0)])

    def exchange(d, array):
        with pytest.raises(goccl.Error, match="has no sends, receives or probes"):
            d.handle.run([d.calls.send_recv(span(array), span(array), 0, 0, 0, 0)])

    for code, phrase, fail in [
        (Code.ABORTED, "rank 1 aborted", lambda d, _: d.handle.abort()),
        (Code.INVALID_ARGUMENT, "too sharp", lambda d, _: d.handle.refuse(ValueError("too sharp"))),
        (Code.ABORTED, "does not have this gather", gather),
        (Code.ABORTED, "has no sends, receives or probes", exchange),
        (Code.ABORTED, None, interrupt),
    ]:
        d = Device(comm)
        array = d.array([1])
        comm.barrier()
        if comm.rank == 1:
            fail(d, array)
        if fail is interrupt:
            comm.barrier()  # Otherwise there would be no wait to interrupt.
        with blames(1, code, phrase):
            d.handle.run([d.sum(array)])
        comm.barrier()
        d.handle.close()


@on_comms(2)
def test_a_later_timeout_applies(comm):
    comm.set_timeouts(job=1.5)
    d = Device(comm)
    comm.set_timeouts(job=60)
    d.handle.set_timeouts("the group", job=60)
    time.sleep(2.5 * comm.rank)
    d.handle.run([d.sum(d.array([1]))])
    comm.barrier()
    if comm.rank == 0:
        with d.handle.job_timeout(0.1, "the call", "the group"), blames(1, Code.TIMEOUT, "set by the call"):
            d.handle.run([d.sum(d.array([1]))])
    comm.barrier()
    d.handle.close()


@on_comms(2)
def test_a_device_that_one_rank_lacks(comm):
    with pytest.raises(goccl.Error, match="the visible devices are numbered 0 to 7"):
        comm._handle.for_device(8 * comm.rank)
