"""Scans, the v-variants with a root, and reductions by a function."""

import array
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from ranks import on_comms

import goccl
from goccl import Code, Op

TCP_WITH_RECOVERY = {"GOCCL_SHM_DISABLE": "true", "GOCCL_RECOVERY_ENABLE": "true"}
LOCATED = np.dtype([("value", "f8"), ("rank", "i4")])


def manners(comm):
    return lambda f: f(comm), comm.group, lambda f: comm.start(f).wait()


def min_loc(acc, next):
    return np.where(next["value"] < acc["value"], next, acc)


def all_calls(comm):
    n, me = comm.size, comm.rank
    everyone, counts = np.arange(n * 50_000.0).reshape(n, -1), [2, 0, 1][:n]
    located = np.zeros(50_000, LOCATED)
    located["value"], located["rank"] = me < np.arange(50_000) % n, me
    matrices = np.arange(n * 12).reshape(n, 3, 2, 2)
    for issue in manners(comm):

        def result(call, like, issue=issue):
            out = np.ones_like(like)
            issue(lambda c: call(c, out))
            return out

        assert_array_equal(result(lambda c, out: c.scan(out, everyone[me]), everyone[0]), everyone[: me + 1].sum(0))
        lowest = result(lambda c, out: c.exclusive_scan(out, everyone[me], op=Op.MIN), everyone[0])
        assert_array_equal(lowest, everyone[0] if me else np.inf)

        whole, known = (np.arange(sum(counts)), counts) if me == 0 else (None, None)
        mine = result(
            lambda c, out, whole=whole, known=known: c.scatter_v(out, whole, counts=known, root=0), np.arange(counts[me])
        )
        assert_array_equal(mine, [[0, 1], [], [2]][me])
        back = result(lambda c, out, mine=mine, known=known: c.gather_v(out, mine, counts=known, root=0), np.arange(sum(counts)))
        assert_array_equal(back, 1 if me else whole)

        assert_array_equal(result(lambda c, out: c.all_reduce(out, located, op=min_loc), located)["rank"], np.arange(50_000) % n)
        difference = result(lambda c, out: c.reduce(out, everyone[me], root=0, op=np.subtract), everyone[0])
        assert_array_equal(difference, 1 if me else np.subtract.reduce(everyone))
        difference = result(lambda c, out: c.exclusive_scan(out, everyone[me], op=np.subtract), everyone[0])
        assert_array_equal(difference, np.subtract.reduce(everyone[:me]) if me else 0)

        def multiply(acc, next):
            acc[:] = (acc.reshape(-1, 2, 2) @ next.reshape(-1, 2, 2)).reshape(acc.shape)

        want = matrices[0]
        for factor in matrices[1 : me + 1]:
            want = want @ factor
        assert_array_equal(result(lambda c, out: c.scan(out, matrices[me], op=multiply, width=4), want), want)

    digits = array.array("i", [me + 1])
    comm.all_reduce(digits, op=lambda acc, next: array.array("i", [10 * acc[0] + next[0]]))
    assert digits[0] == int("123"[:n])


test_on_shared_memory = on_comms(1, 3)(all_calls)
test_on_tcp_with_recovery = on_comms(3, env=TCP_WITH_RECOVERY)(all_calls)


@on_comms(3)
def test_exception_in_a_function_fails_the_call_on_all_ranks(world):
    def divide(acc, next):
        acc[0] = 1 // (world.rank - 1)

    # The long started call runs on the library's own thread.
    for manner, count in ((0, 1), (1, 1), (2, 1), (2, 1 << 20)):
        with world.split(0) as comm, pytest.raises(goccl.Error, match="function failed on rank 1: ZeroDivisionError") as raised:
            manners(comm)[manner](lambda c, count=count: c.all_reduce(np.zeros(count), op=divide))
        assert (raised.value.code, raised.value.ranks) == (Code.ABORTED, [1])
        assert isinstance(raised.value.__cause__, ZeroDivisionError) == (world.rank == 1)


@on_comms(2)
def test_ctrl_c_in_a_function_is_raised_as_it_is(comm):
    def interrupted(acc, next):
        if comm.rank == 0:
            raise KeyboardInterrupt

    with pytest.raises(goccl.Error if comm.rank else KeyboardInterrupt):
        comm.all_reduce(np.zeros(1), op=interrupted)


@on_comms(1)
def test_bad_arguments(world):
    data = np.zeros(6)
    for phrase, call in {
        "not a multiple of the width": lambda c: c.scan(data, op=np.add, width=4),
        "only for an op that is a function": lambda c: c.all_reduce(data, width=2),
        "root needs dst and counts": lambda c: c.gather_v(data, data, root=0),
        "own block has 2 elements": lambda c: c.scatter_v(data[:2], data, counts=[6], root=0),
        "not an op for a scan": lambda c: c.scan(data, op=Op.AVG),
        "reduce_scatter takes no function": lambda c: c.reduce_scatter(data, data, op=np.add),
    }.items():
        with world.split(0) as comm, pytest.raises((ValueError, goccl.Error), match=phrase):
            call(comm)


@on_comms(2)
def test_block_of_another_length_is_a_mismatch(comm):
    with pytest.raises(goccl.Error, match="passed 3 × float64 for rank 0, which expected 2"):
        comm.gather_v(np.zeros(4), np.zeros(2 + comm.rank), counts=[2, 2], root=0)
        comm.barrier()


def test_exit_while_a_function_is_in_use():
    program = """
import threading, time, numpy, goccl
running = threading.Event()
def slow(acc, next):
    running.set()
    time.sleep(0.01)
for comm in goccl.init_all(2):
    comm.start(lambda g: g.all_reduce(numpy.zeros(1 << 24), op=slow))
running.wait()
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60, check=False)
    assert (ended.returncode, ended.stderr) == (0, "")
