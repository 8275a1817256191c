"""The lifetime of started calls, whose results are collected by whoever waits for them."""

import contextlib
import copy
import gc
import os
import signal
import sys
import threading
import time
import weakref

import numpy as np
import pytest
from ranks import on_comms, signal_soon

import goccl


def eventually(condition):
    while not condition():  # ranks.py ends a rank that takes too long.
        gc.collect()
        time.sleep(0.005)


@on_comms(2)
def test_a_dropped_work_keeps_its_buffer_until_it_ends(comm):
    data, freed = np.ones(4), threading.Event()
    weakref.finalize(data, freed.set)
    if comm.rank == 1:
        comm.recv(bytearray(), 0)
    comm.start(lambda g, data=data: g.all_reduce(data))
    del data
    if comm.rank == 0:
        gc.collect()
        time.sleep(0.01)
        assert not freed.is_set()
        comm.send(b"", 1)
    assert freed.wait(60)


@on_comms(2)
def test_threads_wait_for_one_work(comm):
    for turn in range(200):
        data, ends = np.ones(1), []
        work = comm.start(lambda g, data=data: g.all_reduce(data))
        waiters = [threading.Thread(target=work.wait) for _ in range(2)]
        for waiter in waiters:
            waiter.start()
        if turn % 2:
            work.add_done_callback(ends.append)
        work.wait()
        assert data == 2
        for waiter in waiters:
            waiter.join()
        while len(ends) < turn % 2:
            time.sleep(0.001)
        assert len(ends) == turn % 2


@on_comms(2)
def test_a_work_whose_function_refers_to_it_is_freed(comm):
    class Job:
        def add(self, acc, other):
            return acc + other

    job, data = Job(), np.ones(1)
    time.sleep(0.05 * comm.rank)
    job.work = comm.start(lambda g, add=job.add: g.all_reduce(data, op=add))
    alive = weakref.ref(job)
    del job
    eventually(lambda: alive() is None)
    assert data == 2


@on_comms(1)
def test_a_timed_wait_does_not_run_a_function(_):
    (a, b), may_end = goccl.init_all(2), threading.Event()

    def start(comm):
        return comm.start(lambda g: g.all_reduce(np.ones(4), op=lambda acc, other: may_end.wait() and acc + other))

    work, peer = start(a), threading.Timer(0.05, lambda: start(b).wait())
    peer.start()
    with pytest.raises(goccl.Error, match="still in progress"):
        work.wait(0.2)
    may_end.set()
    work.wait()
    peer.join()


@on_comms(1)
def test_a_long_chain_of_callbacks(comm):
    left, ended = iter(range(3000)), threading.Event()

    def step(_):
        if next(left, None) is None:
            return ended.set()
        comm.start(lambda g: g.barrier()).add_done_callback(step)

    step(None)
    assert ended.wait(60)


@on_comms(1)
def test_an_envelope_is_set_without_a_wait(_):
    (a, b), envelopes = goccl.init_all(2), []
    work = a.start(lambda g: envelopes.append(g.recv(bytearray(1), None, tag=None)))
    b.send(b"!", 0, tag=5)
    eventually(lambda: envelopes[0].rank == 1)
    assert copy.copy(envelopes[0]).tag == 5 and work.done()


@on_comms(1)
def test_an_exception_in_a_timed_receive_leaves_nothing_behind(_):
    (a, b), buffer = goccl.init_all(2), bytearray(1)
    b.send(b"four", 0)
    gc.disable()
    with contextlib.suppress(goccl.Error):
        a.recv_up_to(buffer, 1, timeout=60)
    buffer.extend(bytes(3))
    assert a.recv_up_to(buffer, 1, timeout=60).count == 4

    # The signal comes just after the receive has been started.
    def interrupt(frame, event, function):
        if event == "c_return" and function.__name__ == "start":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sys.setprofile(interrupt)
        a.recv(buffer, 1, timeout=60)
    b.send(b"next", 0)
    assert a.recv(fresh := bytearray(4), 1, timeout=10).rank == 1 and (fresh, buffer) == (b"next", b"four")


@on_comms(1)
def test_ctrl_c_in_a_record_function_fails_the_communicator(_):
    a, _b = goccl.init_all(2)
    signal_soon(signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        a.group(lambda g: (a.probe(1), g.barrier()))
    pytest.raises(goccl.Error, a.check)


@on_comms(1)
def test_a_callback_runs_for_a_signal_handler_and_not_in_a_forked_child(_):
    (a, b), called, seen = goccl.init_all(2), threading.Event(), []
    work = a.start(lambda g: g.barrier())
    work.add_done_callback(lambda _: called.set())
    if (child := os.fork()) == 0:
        a.close()
        os._exit(called.is_set())
    assert os.waitpid(child, 0)[1] == 0
    signal_soon(lambda *_: (b.barrier(), seen.append(called.wait(20))))
    work.wait()
    assert seen == [True]
