"""Sends and receives, on shared memory and on TCP."""

import functools
import os
import signal
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pytest
import torch
import torch.distributed as dist
from numpy.testing import assert_array_equal
from ranks import die, join, meet, run, signal_soon
from test_exit import python

import goccl
from goccl import NO_PEER, Code, Type

LONG = 1 << 18  # A message of so many int32s waits for its receive.
everywhere = pytest.mark.parametrize("tcp", [False, True], ids=["shm", "tcp"])


def fails(code, phrase):
    return pytest.raises(goccl.Error, match=phrase, check=lambda error: error.code is code)


def as_test(size, main, killed=(), **env):
    def decorate(body):
        @everywhere
        def test(tcp):
            run(size, functools.partial(main, body), env={**env, "GOCCL_SHM_DISABLE": str(int(tcp))}, killed=killed)

        return test

    return decorate


def on_ranks(size, **kwargs):
    """Make a test of body(comm)."""

    def main(body, rank, folder):
        with goccl.init() as comm:
            body(comm)
            comm.barrier()

    return as_test(size, main, **kwargs)


def on_pair(**kwargs):
    """Make a test of body(a, b), which has both ranks."""
    return as_test(1, lambda body, *_: body(*goccl.init_all(2)), **kwargs)


def on_group(size, **kwargs):
    """Make a test of body(rank), which runs with a default process group."""

    def main(body, rank, folder):
        os.environ["SHARED"] = folder
        join(rank, size, folder)
        body(rank)
        dist.destroy_process_group()

    return as_test(size, main, **kwargs)


def ints(value, count=1):
    return np.full(count, value, np.int32)


def received(comm, peer, **kwargs):
    comm.recv(got := ints(-1), peer, **kwargs)
    return got[0]


def start_recv(comm, peer, tag, buf=None):
    return comm.start(lambda g: g.recv(ints(-1) if buf is None else buf, peer, tag=tag))


def fields(status):
    return status.rank, status.tag, status.count, status.nbytes, status.type


@on_ranks(2)
def test_many_sends_come_before_any_receive(comm):
    for between in (comm.check, comm.barrier):
        for i in range(2000):
            comm.send(ints(i), 1 - comm.rank)
        between()
        assert [received(comm, 1 - comm.rank) for _ in range(2000)] == list(range(2000))


@on_pair(GOCCL_UNEXPECTED_MAX="1MiB")
def test_long_messages_wait_at_their_sender(a, b):
    sends = [a.start(lambda g: g.send(ints(7, LONG), 1, tag=1)) for _ in range(16)]
    a.send(ints(5), 1, tag=2)
    assert received(b, 0, tag=2) == 5
    for send in sends:
        assert not send.done()
        b.recv(got := ints(0, LONG), 0, tag=1)
        send.wait()
        assert got[-1] == 7


@on_ranks(2, GOCCL_UNEXPECTED_MAX="1MiB")
def test_a_full_unexpected_buffer_ends_only_a_receive(comm):
    if comm.rank == 0:
        for i in range(400):
            comm.send(ints(i, 1024), 1)
        return comm.send(ints(5), 1, tag=2)
    with fails(Code.OUT_OF_MEMORY, "GOCCL_UNEXPECTED_MAX"):
        received(comm, 0, tag=2)
    assert [comm.recv_array(0)[0][-1] for _ in range(400)] == list(range(400)) and received(comm, 0, tag=2) == 5


@on_pair()
def test_a_timeout_or_a_cancel_ends_only_its_receive(a, b):
    bystander = start_recv(b, 0, 1, other := ints(0))
    for call in (b.probe, b.recv_array, functools.partial(b.recv, ints(0)), functools.partial(b.recv_up_to, ints(0))):
        for timeout in (0, 0.01):
            with fails(Code.TIMEOUT, "from rank 0"):
                call(0, timeout=timeout)
    (work := start_recv(b, None, 0)).cancel()
    with fails(Code.ABORTED, "the receive was cancelled"):
        work.wait()
    b.check()
    a.send(ints(5), 1)
    a.send(ints(6), 1, tag=1)
    bystander.wait()
    bystander.cancel()
    assert (received(b, 0, timeout=0), other[0]) == (5, 6)
    with pytest.raises(ValueError, match="in a group takes no timeout"):
        b.group(lambda g: g.recv(other, 0, timeout=1))
    with fails(Code.INVALID_ARGUMENT, "in a group takes no timeout"):
        b.check()


@on_pair()
def test_ctrl_c_ends_only_a_receive(a, b):
    # The other thread comes later, and so takes over the advancing of all receives.
    late = threading.Timer(0.05, received, (b, 0), {"tag": 1})
    late.start()
    for call in (
        lambda: received(b, 0),
        lambda: received(b, 0, timeout=100),
        lambda: b.recv_array(None),
        lambda: b.group(lambda g: (g.recv(ints(0), 0), g.probe(0))),
        lambda: start_recv(b, 0, 0).wait(),
    ):
        signal_soon(signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            call()
    a.send(ints(5), 1)
    a.send(ints(6), 1, tag=1)
    late.join()
    assert received(b, 0) == 5


@on_pair(GOCCL_TIMEOUT="job=200ms")
def test_an_open_receive_has_no_timeout_until_it_is_awaited(a, b):
    ignored, tested, given_up, with_callback = (start_recv(b, 0, tag) for tag in range(4))
    with_callback.add_done_callback(id)
    with fails(Code.IN_PROGRESS, "timed out"):
        given_up.wait(0.001)
    for _ in range(50):
        assert not tested.done()
        time.sleep(0.01)
    # Other calls of this rank do not put the timeout off.
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(given_up.wait)
        with fails(Code.TIMEOUT, "the job timeout"):
            while True:
                b.send_recv(ints(0), dest=1, source=1)
        assert waiter.exception().code is Code.TIMEOUT
    with fails(Code.TIMEOUT, "the job timeout"):
        ignored.wait()


@on_pair()
def test_a_receive_that_nobody_waits_for_ends_and_frees_its_buffer(a, b):
    called, alive = threading.Event(), weakref.ref(buf := ints(0))
    start_recv(b, 0, 0, buf).add_done_callback(lambda _: called.set())
    del buf
    a.send(ints(5), 1)
    assert called.wait(60) and alive() is None


@on_pair()
def test_close_cancels_receives(a, b):
    work = start_recv(b, 0, 1)
    exchange = b.start(lambda g: g.send_recv(ints(0), dest=0, source=0))
    with ThreadPoolExecutor() as pool:
        blocked = pool.submit(b.send_recv, ints(0), dest=0, source=0, send_tag=2, recv_tag=2)
        a.probe(1, tag=2)
        b.close()
        assert blocked.exception().code is Code.ABORTED
    for cancelled in (work, exchange):
        with fails(Code.ABORTED, "rank 1 closed its communicator"):
            cancelled.wait(0)
    with pytest.raises(KeyError), a:
        work = start_recv(a, 0, 1)
        raise KeyError
    with fails(Code.ABORTED, "rank 0 closed its communicator"):
        work.wait(0)


@on_pair()
def test_close_heeds_signals(a, b):
    a.start(lambda g: g.send_recv(ints(0, LONG), dest=1, source=1))
    signal_soon(signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        a.close()
    for call in (lambda c: received(c, 1), lambda c: c.send(ints(0, LONG), 1)):
        a, _b = goccl.init_all(2)
        signal_soon(lambda *_, comm=a: comm.close())
        with fails(Code.ABORTED, "rank 0"):
            call(a)


@everywhere
def test_exit_waits_for_no_receive_or_blocked_send(tcp):
    done = python(f"""
import goccl, threading
a, b = goccl.init_all(2, params={{"GOCCL_SHM_DISABLE": {tcp}}})
a.start(lambda g: g.recv(bytearray(1), 1))
threading.Thread(target=a.send_recv, args=(bytearray(1),), kwargs=dict(dest=1, source=1), daemon=True).start()
b.probe(0)
c, d = goccl.init_all(2, params={{"GOCCL_SHM_DISABLE": {tcp}}})
threading.Thread(target=c.send, args=(bytes(1 << 20), 1), daemon=True).start()
threading.Thread(target=d.recv, args=(bytearray(1), 1), daemon=True).start()
d.probe(0)
""")
    assert (done.returncode, done.stderr) == (0, "")


@on_ranks(2)
def test_threads_send_receive_and_make_collectives_at_once(comm):
    peer, counts = 1 - comm.rank, [1 + i % 7 for i in range(200)] + [LONG]

    def send():
        for count in counts:
            comm.send(ints(count, count), peer)

    def receive():
        return [comm.recv_array(None)[0] for _ in counts]

    with ThreadPoolExecutor(5) as pool:
        # This receive ends only after the collectives, and the next two take each other's probed messages.
        last = pool.submit(received, comm, peer, tag=1)
        receivers, senders = [pool.submit(receive) for _ in range(2)], [pool.submit(send) for _ in range(2)]
        for i in range(50):
            comm.all_reduce(total := ints(i))
            assert total[0] == 2 * i
        comm.send(ints(5), peer, tag=1)
    arrays = [array for receiver in receivers for array in receiver.result()]
    assert sorted(map(len, arrays)) == sorted(2 * counts) and all(array[-1] == len(array) for array in arrays)
    assert last.result() == 5 and [sender.result() for sender in senders] == [None, None]


@on_ranks(3, killed=[1], GOCCL_RECOVERY_ENABLE="1")
def test_a_death_ends_one_receive_from_any_source(comm):
    comm.barrier()
    if comm.rank > 0:
        comm.send(ints(received(comm, 0)), 0)
        return die() if comm.rank == 1 else None
    stop = start_recv(comm, None, 9)
    comm.send(ints(5), 1)
    assert received(comm, None) == 5
    with fails(Code.RANK_FAILED, "rank 1") as caught:
        received(comm, None)
    comm.check()
    comm.send(ints(6), 2)
    assert (caught.value.ranks, received(comm, None), stop.done()) == ([1], 6, False)


@on_ranks(2)
def test_a_message_of_unknown_length(comm):
    for tag, count in enumerate([1, 1000, LONG]):
        if comm.rank == 0:
            comm.send(ints(7, count), 1, tag=tag)
            comm.send(ints(8, count), 1, tag=tag)
            continue
        while (tried := comm.try_probe(0, tag=tag)) is None:
            pass
        statuses = [tried, comm.probe(None, tag=None)]
        comm.start(lambda g, tag=tag, statuses=statuses: statuses.append(g.probe(0, tag=tag))).wait()
        with fails(Code.MISMATCH, "has room for"):
            comm.recv_up_to(ints(0, count - 1), 0, tag=tag)
        statuses.append(comm.recv_up_to(longer := ints(-1, count + 1), 0, tag=None))
        array, status = comm.recv_array(None, tag=None)
        assert {fields(s) for s in (*statuses, status)} == {(0, tag, count, 4 * count, Type.INT32)}
        assert_array_equal(longer, [*ints(7, count), -1])
        assert_array_equal(array, ints(8, count), strict=True)
    assert comm.try_probe(None, tag=None) is None


@on_pair()
def test_messages_of_other_types(a, b):
    cells = np.array([(1, 0.5), (2, 1.5)], np.dtype([("kind", "i1"), ("value", "f8")], align=True))
    for sent in (np.array([True, False]), np.array([1j], "complex64"), np.empty(0, "float16")):
        a.send(sent, 1)
        assert_array_equal(b.recv_array(0)[0], sent, strict=True)
    for sent, name in ((cells, "records"), (goccl.view(bytes(4), Type.BFLOAT16), "bfloat16")):
        a.send(sent, 1, tag=len(name))
        with fails(Code.INVALID_USAGE, f"holds {name}: receive it with a dtype"):
            b.recv_array(0, tag=len(name))
    array, status = b.recv_array(0, tag=None, dtype=cells.dtype)
    assert fields(status) == (0, 7, 2, 32, Type.UINT8)
    b.send_recv(array, dest=1, source=1)
    assert_array_equal(array, cells, strict=True)
    with fails(Code.MISMATCH, "rank 0 sent 2 × bfloat16"):
        b.recv_array(0, tag=None, dtype="float32")


@on_ranks(2)
def test_a_hundred_thousand_pending_receives(comm):
    messages = 100_000 if os.environ["GOCCL_SHM_DISABLE"] == "0" else 20_000
    got = ints(-1, messages)
    works = [start_recv(comm, [0, None][i % 2], i, got[i : i + 1]) for i in range(messages * comm.rank)]
    comm.barrier()
    if comm.rank == 0:
        for tag in np.random.default_rng(0).permutation(messages):
            comm.send(ints(tag), 1, tag=tag)
        return
    for work in works:
        work.wait()
    assert_array_equal(got, np.arange(messages))


@on_ranks(3)
def test_halo_exchange(comm):
    left, _, right = [NO_PEER, 0, 1, 2, NO_PEER][comm.rank : comm.rank + 3]
    for count in (0, 1, LONG):
        for make in (lambda record: record(comm), comm.group, lambda record: comm.start(record).wait()):
            for src in (None, ints(comm.rank, count)):
                dst = ints(comm.rank, count)
                make(lambda g, dst=dst, src=src: g.send_recv(dst, src, dest=right, source=left, send_tag=3, recv_tag=3))
                assert_array_equal(dst, max(comm.rank - 1, 0))
    comm.send(ints(0), NO_PEER)
    array, status = comm.recv_array(NO_PEER)
    assert (len(array), status.rank, comm.recv(ints(0), NO_PEER).rank) == (0, NO_PEER, NO_PEER)


@on_group(2)
def test_torch_sends_come_before_receives(rank):
    for i in range(1000):
        dist.send(torch.tensor(i), 1 - rank)
    dist.barrier()
    for i in range(1000):
        assert dist.recv(got := torch.tensor(-1)) == 1 - rank and got == i


@on_group(2)
def test_torch_receive_may_stay_open(rank):
    group = dist.new_group()
    dist.barrier(group)
    group.set_timeout(timedelta(milliseconds=200))
    never, work = (dist.irecv(torch.zeros(1), 1 - rank, group, tag) for tag in (1, 2))
    with fails(Code.IN_PROGRESS, "timed out after 0.01s"):
        work.wait(timedelta(milliseconds=10))
    time.sleep(0.5)
    assert not never.is_completed()
    group.set_timeout(timedelta(seconds=60))
    dist.send(torch.ones(1), 1 - rank, group, 2)
    assert work.wait() and work.result()[0] == 1
    dist.destroy_process_group(group)
    with pytest.raises(goccl.Error, match="closed"):
        never.wait()


@on_group(2)
def test_torch_future_of_a_receive_times_out(rank):
    if rank == 0:
        dist.group.WORLD.set_timeout(timedelta(milliseconds=50))
        with pytest.raises(RuntimeError, match="rank 1 did not .* within 50ms"):
            dist.irecv(torch.zeros(1), 1).get_future().wait()
    meet("timed out", rank, 2)


@on_group(2)
def test_torch_ctrl_c_ends_only_a_receive(rank):
    signal_soon(signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        dist.recv(torch.zeros(1), 1 - rank)
    dist.barrier()
    dist.send(torch.ones(1), 1 - rank)
    assert dist.recv(got := torch.zeros(1), 1 - rank) == 1 - rank and got == 1


@on_group(3, killed=[1], GOCCL_RECOVERY_ENABLE="1")
def test_torch_receive_from_any_rank_outlives_a_death(rank):
    dist.barrier()
    if rank == 1:
        die()
    if rank == 0:
        with fails(Code.RANK_FAILED, "rank 1"):
            dist.recv(torch.zeros(1))
    dist.barrier()
    if rank == 2:
        dist.send(torch.ones(1), 0)
    else:
        assert dist.recv(torch.zeros(1)) == 2
    dist.barrier()
