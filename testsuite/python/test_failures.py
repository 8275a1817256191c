"""Dead, late and disagreeing ranks, Ctrl-C, and stores that are used twice."""

import os
import signal
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from ranks import batch, die, join, meet, mlp, on_groups, run, signal_soon, train
from torch.nn.parallel import DistributedDataParallel as DDP

import goccl


@on_groups(3, killed=[1])
def test_every_kind_of_wait_names_a_dead_rank(rank, size):
    groups, x = [dist.new_group() for _ in range(5)], torch.ones(1)
    model = train(DDP(mlp()), [batch(0, rank)] * 2)
    if rank == 1:
        die()
    for call in (
        lambda: train(model, [batch(0, rank)]),
        lambda: dist.all_reduce(x, group=groups[0]),
        lambda: dist.all_reduce(x, group=groups[1], async_op=True).wait(),
        lambda: dist.all_reduce(x, group=groups[2], async_op=True).get_future().wait(),
        lambda: dist.recv(x, 1, groups[3]),
        lambda: dist.all_gather_object([None] * size, rank, groups[4]),
    ):
        with pytest.raises(RuntimeError, match=r"goccl: .*rank 1 .*\[rank-failed"):
            call()


@on_groups(3)
def test_a_mismatch_shows_both_calls(rank, size):
    with pytest.raises(goccl.Error, match="rank 2 passed 4 × int32, ranks 0-1 passed 4 × float32") as caught:
        dist.all_reduce(torch.ones(4, dtype=torch.int32 if rank == 2 else torch.float32))
    assert caught.value.ranks == [2]


def barrier_within(group, timeout):
    if torch.__version__ >= "2.13":
        dist.barrier(group, timeout=timeout)
        return
    options = dist.BarrierOptions()  # In 2.8, dist.barrier takes no timeout.
    options.timeout = timeout
    options.asyncOp = False
    group.barrier(opts=options)


@on_groups(2)
def test_timeouts(rank, size):
    brief, groups = dist.new_group(timeout=timedelta(seconds=2)), [dist.new_group() for _ in range(4)]
    groups[0].set_timeout(timedelta(milliseconds=20))
    groups[1].monitored_barrier(timedelta(seconds=50))
    brief.monitored_barrier(timedelta(seconds=50))  # afterwards, errors name the group's timeout again
    for limit, call in {
        "2s": lambda: dist.all_reduce(torch.ones(1), group=brief),
        "20ms": lambda: dist.recv(torch.ones(1), 1, groups[0]),
        "30ms": lambda: groups[1].monitored_barrier(timedelta(milliseconds=30)),
        "40ms": lambda: barrier_within(groups[2], timedelta(milliseconds=40)),
    }.items():
        if rank == 0:
            with pytest.raises(goccl.Error, match=f"rank 1 did not (arrive|answer) within {limit}") as caught:
                call()
            owner = "process group" if limit in ("2s", "20ms") else "call"
            assert f"set by the {owner}'s timeout= in PyTorch" in str(caught.value)
            assert "GOCCL_" not in str(caught.value)
    if rank == 0:
        work = dist.barrier(groups[3], async_op=True)
        with pytest.raises(goccl.Error, match="timed out after 0.05s"):
            work.wait(timedelta(milliseconds=50))
    meet("late", rank, size)
    work.wait() if rank == 0 else dist.barrier(groups[3])


@on_groups(2)
def test_every_rank_is_told_of_the_groups_timeout(rank, size):
    group = dist.new_group()
    if rank == 0:
        group.set_timeout(timedelta(milliseconds=20))
    else:
        meet("timed out", rank, size)
    with pytest.raises(goccl.Error, match=r"20ms, the job timeout set by the process group's timeout= in PyTorch.*\[timeout]$"):
        dist.recv(torch.ones(1), 1 - rank, group)
    if rank == 0:
        meet("timed out", rank, size)


@on_groups(2)
def test_ctrl_c_ends_every_kind_of_wait(rank, size):
    groups, x = [dist.new_group() for _ in range(4)], torch.ones(1)
    model = train(DDP(mlp()), [batch(0, rank)] * 2)
    for call in (
        lambda: train(model, [batch(0, rank)]),
        lambda: dist.all_reduce(x, group=groups[0]),
        lambda: dist.all_reduce(x, group=groups[1], async_op=True).wait(),
        lambda: dist.send(torch.ones(1 << 20), 1, groups[2], tag=1),
        lambda: dist.all_reduce(x, group=groups[3], async_op=True) and dist.barrier(groups[3]),
        lambda: dist.new_group(),
    ):
        if rank == 0:
            # A wait that did not heed the signal would end by its timeout, which would tell rank 1 so.
            signal_soon(signal.default_int_handler)
            with pytest.raises(KeyboardInterrupt):
                call()
    meet("interrupted", rank, size)
    for call in (dist.barrier, *(g.monitored_barrier for g in groups[:2]), lambda: dist.recv(x, 0, groups[2])):
        with pytest.raises(goccl.Error, match=r"rank 0 .*\[aborted"):
            call()
    meet("told", rank, size)


@on_groups(2)
def test_abort(rank, size):
    if rank == 0:
        time.sleep(0.1)
        dist.group.WORLD.abort()
    with pytest.raises(goccl.Error, match="rank 0 aborted"):
        dist.barrier()


def test_init_names_who_did_not_come():
    def body(rank, folder):
        os.environ.pop("GOCCL_CONNECT_TIMEOUT", None)  # It would override the group's timeout.
        with pytest.raises(goccl.Error, match="rank 1" if rank == 0 else "rank 0") as caught:
            dist.init_process_group("goccl", store=dist.HashStore(), rank=rank, world_size=2, timeout=timedelta(seconds=0.3))
        assert (caught.value.code, caught.value.ranks) == (goccl.Code.TIMEOUT, [1 - rank])
        assert "the process group's timeout= in PyTorch" in str(caught.value)
        assert "GOCCL_CONNECT_TIMEOUT" not in str(caught.value)

    run(2, body)


def test_a_store_may_hold_the_remains_of_earlier_groups():
    def body(rank, folder):
        store = dist.FileStore(folder + "/store", -1)
        if rank == 1:  # it gives up before rank 0 comes
            with pytest.raises(goccl.Error):
                dist.init_process_group("goccl", store=store, rank=1, world_size=2, timeout=timedelta(seconds=0.05))
            dist.distributed_c10d._world.group_count = 0
            store.set("given up", "")
        store.wait(["given up"])
        for turn in range(5):
            time.sleep(0.05 * ((rank + turn) % 2))
            dist.init_process_group("cpu:goccl", store=store, rank=rank, world_size=2)
            dist.all_reduce(total := torch.tensor(turn))
            assert total == 2 * turn
            dist.destroy_process_group()

    run(2, body)


def test_options_are_parameters():
    def body(rank, folder):
        join(rank, 2, folder, pg_options=dist.ProcessGroupGloo._Options())
        with pytest.raises(TypeError, match="pg_options is a str, not a dict"):
            dist.new_group(pg_options="GOCCL_ALGO=Ring")
        with pytest.raises(goccl.Error, match="GOCCL_DETERMINISTIC"):
            dist.new_group(pg_options={"GOCCL_DETERMINISTIC": rank == 0})

    run(2, body)
