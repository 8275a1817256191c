"""What needs the Backend of PyTorch 2.14: the dispatcher's tools, and groups that split, shrink and reconfigure."""

import io
import os
import sys
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from ranks import assert_same_weights, batch, die, join, meet, mlp, on_groups, run, train
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.debug import CommDebugMode
from torch.nn.parallel import DistributedDataParallel as DDP

import goccl.torch

CPU = torch.device("cpu")


def total_of_ranks(group=None):
    total = torch.tensor(dist.get_rank() if group is None else group.rank()) + 1
    dist.all_reduce(total, group=group)
    return total.item()


@on_groups(2)
def test_tools_see_the_calls(rank, size):
    with torch.profiler.profile() as profile, CommDebugMode() as mode:
        dist.all_reduce(torch.ones(1))
        dist.broadcast(torch.ones(1), 0)
    assert {"c10d::allreduce_", "c10d::broadcast_"} <= {event.name for event in profile.events()}
    assert mode.get_comm_counts() == {torch.ops.c10d.allreduce_: 1, torch.ops.c10d.broadcast_: 1}


@on_groups(2)
def test_fake_and_meta_tensors_move_nothing(rank, size):
    if rank == 0:
        dist.all_reduce(torch.ones(3, device="meta"))
        with FakeTensorMode():
            dist.all_gather_into_tensor(torch.ones(6), torch.ones(3))
    assert total_of_ranks() == 3


@on_groups(2)
def test_options(rank, size):
    group = dist.new_group([0, 1], timedelta(seconds=7))
    options = group._get_backend(CPU).options
    assert (options.backend, options._timeout, options.global_ranks_in_group) == ("goccl", timedelta(seconds=7), [0, 1])
    assert options.group_name == group.group_name != ""
    dist.set_timeout(timedelta(seconds=9), group)
    assert group._get_backend(CPU).options._timeout == timedelta(seconds=9)


@on_groups(2)
def test_works_of_other_backends_are_unchanged(rank, size):
    group = dist.new_group(backend="gloo")
    work = dist.all_reduce(total := torch.ones(1), group=group, async_op=True)
    assert work.wait() and work.is_completed() and work.result()[0] == total == 2
    assert dist.recv(total, group=group) == 1 if rank == 0 else dist.send(total, 0, group) is None


@on_groups(2)
def test_calls_write_lazy_views_and_gloo_still_reads_them(rank, size):
    def negated(*values):
        return torch.tensor([-1j * value for value in values]).conj().imag

    dist.broadcast(shared := negated(rank + 1), 1, async_op=True).wait()
    dist.all_gather(gathered := [negated(0), negated(0)], negated(rank + 1))
    dist.reduce_scatter_tensor(block := negated(0), negated(1, 2))
    dist.recv(message := negated(0)) if rank else dist.send(message := negated(7), 1)
    assert (shared, gathered, block, message) == (2, [1, 2], 2 * (rank + 1), 7) and shared.is_neg()
    dist.all_gather(plain := [torch.zeros(1), torch.zeros(1)], negated(rank + 1), dist.new_group(backend="gloo"))
    assert plain == [1, 2]


@on_groups(3)
def test_monitored_barrier_names_the_late_rank_on_every_rank(rank, size):
    dist.monitored_barrier(timeout=timedelta(seconds=50))
    if rank != 1:
        with pytest.raises(goccl.Error, match="Rank 1 failed to pass monitoredBarrier: .*did not arrive within 100ms"):
            dist.monitored_barrier(timeout=timedelta(milliseconds=100))
    meet("timed out", rank, size)


def test_breakpoint_outlasts_the_groups_timeout():
    class SlowUser(io.StringIO):
        def readline(self):
            time.sleep(0.5)
            return "continue\n"

    def body(rank, folder):
        join(rank, 2, folder)
        dist.set_timeout(timedelta(milliseconds=100))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(dist, "open", lambda _: SlowUser(), raising=False)
            patch.setattr(sys, "stdin", SlowUser())
            began = time.monotonic()
            dist.breakpoint(0)
        assert total_of_ranks() == 3 and (rank == 1 or time.monotonic() - began >= 0.5)

    run(2, body)


@on_groups(2)
def test_fsdp2_with_a_gradient_divide_factor(rank, size):
    model = fully_shard(mlp(), mesh=dist.init_device_mesh("cpu", (size,)))
    model.set_gradient_divide_factor(8)
    model(batch(0, rank)).square().mean().backward()
    reference = mlp()
    reference(batch(0, 0, 1)).square().mean().backward()
    torch.testing.assert_close(model[0].weight.grad.full_tensor(), reference[0].weight.grad * size / 8)


@on_groups(3)
def test_split_group(rank, size):
    pair = dist.group.WORLD.split_group([2, 0], timedelta(seconds=9))
    if rank == 1:
        assert pair is None
    else:
        assert (pair.rank(), pair.size(), total_of_ranks(pair)) == (1 - rank // 2, 2, 3)
        assert pair._get_backend(CPU).options.global_ranks_in_group == [2, 0]
    assert total_of_ranks() == 6


@on_groups(2)
def test_merge_remote_group(rank, size):
    store = dist.FileStore(os.environ["SHARED"] + "/merged", size)
    merged = dist.group.WORLD.split_group([rank]).merge_remote_group(store, size)
    assert total_of_ranks(merged) == 3


def survives(victim, env=None):
    @on_groups(3, env=env, killed=[victim])
    def test(rank, size):
        dist.barrier()
        if rank == victim:
            die()
        with pytest.raises(goccl.Error) as caught:
            dist.all_gather_object([None] * size, rank)
        dist.shrink_group(caught.value.ranks, shrink_flags=dist.distributed_c10d.SHRINK_ABORT)
        left = [other for other in range(size) if other != victim]
        dist.all_gather_object(got := [None] * dist.get_world_size(), rank)
        assert (got, dist.get_rank(), goccl.torch.live()) == (left, left.index(rank), [0, 1])
        assert dist.get_process_group_ranks(dist.group.WORLD) == [0, 1]
        model = train(DDP(mlp()), [batch(0, rank)])
        assert_same_weights(model, train(mlp(), [batch(0, *left)]))
        dcp.save(model.module.state_dict(), checkpoint_id=os.environ["SHARED"] + "/saved")
        dcp.load((loaded := mlp()).state_dict(), checkpoint_id=os.environ["SHARED"] + "/saved")
        assert_same_weights(loaded, model)
        assert total_of_ranks(dist.new_group()) == 3

    return test


test_survivors_shrink_and_checkpoint = survives(0)
test_survivors_shrink_with_recovery_on = survives(1, {"GOCCL_RECOVERY_ENABLE": "true"})


@on_groups(4)
def test_shrink_twice_without_ranks_that_are_alive(rank, size):
    group = dist.new_group()
    for last in (3, 2):
        if rank < last:
            group = dist.shrink_group([last], group)
            assert total_of_ranks(group) == last * (last + 1) // 2
    assert total_of_ranks() == 10


@on_groups(2)
def test_ranks_that_exclude_each_other_do_not_both_go_on(rank, size):
    group = dist.new_group()
    if rank == 0:
        assert dist.shrink_group([1], group).size() == 1
    dist.barrier()
    if rank == 1:
        with pytest.raises(goccl.Error, match=r"keeps the ranks \[1\], and another has kept \[0\]"):
            dist.shrink_group([0], group)


@on_groups(4)
def test_a_shrunk_subgroup_keeps_its_global_ranks(rank, size):
    group = dist.new_group([1, 2, 3])
    if rank in (1, 2):
        group = dist.shrink_group([2], group)
        dist.broadcast(got := torch.tensor(rank), 2, group)
        assert got == 2 and dist.get_process_group_ranks(group) == [1, 2]
    dist.barrier()


@on_groups(4)
def test_a_failed_shrink_can_be_tried_again(rank, size):
    group = dist.new_group()
    os.environ.pop("GOCCL_CONNECT_TIMEOUT", None)  # It would override the shrink's timeout.
    if rank < 2:
        brief = torch._C._distributed_c10d.Backend.Options("goccl", timedelta(seconds=0.2))
        pytest.raises(goccl.Error, dist.shrink_group, [3], group, pg_options=brief)
        assert total_of_ranks(dist.shrink_group([2, 3], group)) == 3
    dist.barrier()


def test_shrink_ignores_the_keys_of_an_earlier_group():
    def body(rank, folder):
        store = dist.FileStore(folder + "/store", -1)
        for excluded in (2, 1):
            dist.init_process_group("goccl", store=store, rank=rank, world_size=3)
            if rank != excluded:
                assert total_of_ranks(dist.shrink_group([excluded])) == 3
            dist.destroy_process_group()

    run(3, body)


def test_pytorchs_debug_wrapper():
    def body(rank, folder):
        dist.set_debug_level(dist.DebugLevel.DETAIL)
        join(rank, 2, folder)
        got = torch.tensor(-1)
        exchange = [dist.P2POp(dist.isend, torch.tensor(rank), 1 - rank), dist.P2POp(dist.irecv, got, 1 - rank)]
        for work in dist.batch_isend_irecv(exchange):
            work.wait()
        assert (got, total_of_ranks(), total_of_ranks(dist.new_group()), goccl.torch.live()) == (1 - rank, 3, 3, [0, 1])

    run(2, body, env={"GLOO_SOCKET_IFNAME": "lo"})


def reconfigurable(body=None, killed=()):
    """Make a test of body(rank, handles), on 3 ranks that have not connected yet."""

    def main(rank, folder):
        os.environ["SHARED"] = folder
        store = dist.FileStore(folder + "/store", -1)
        dist.init_process_group("goccl", store=store, rank=rank, world_size=3, enable_reconfigure=True)
        assert dist._supports_reconfigure() and dist.get_backend_impl(dist.group.WORLD, CPU).supports_reconfigure
        store.set(f"handle {rank}", dist._get_reconfigure_handle())
        body(rank, [store.get(f"handle {other}").decode() for other in range(3)])
        dist.destroy_process_group()

    return (lambda: run(3, main, killed=killed)) if body else (lambda body: reconfigurable(body, killed))


def become(uuid, handles):
    """Reconfigure, and check the new group's numbers, a collective, and a message round the ring."""
    dist._reconfigure(uuid, handles, timeout=timedelta(seconds=30)).wait()
    rank, size = dist.get_rank(), dist.get_world_size()
    assert size == len(handles) and (isinstance(handles, set) or handles[rank] == dist._get_reconfigure_handle())
    assert total_of_ranks() == size * (size + 1) // 2
    backend, got = dist.get_backend_impl(dist.group.WORLD, CPU), torch.tensor(-1)
    for work in (backend.recv([got], (rank - 1) % size, 0), backend.send([torch.tensor(rank)], (rank + 1) % size, 0)):
        work.wait()
    assert got == (rank - 1) % size


@reconfigurable
def test_reconfigure_connects_first_and_again(rank, handles):
    with pytest.raises(goccl.Error, match="connects at its first reconfigure"):
        dist.barrier()
    become(1, handles)
    become(2, handles)
    become(3, handles[::-1])
    become(4, set(handles))


@reconfigurable
def test_reconfigure_shrinks_and_grows(rank, handles):
    for left_out in range(3):
        become(2 * left_out, handles)
        if rank != left_out:
            become(2 * left_out + 1, handles[:left_out] + handles[left_out + 1 :])
            dist.broadcast(first := torch.tensor(rank), group_src=0)
            assert first == (left_out == 0)
    become(10 + rank, [handles[rank]])
    become(20, handles)


@reconfigurable
def test_reconfigure_takes_a_late_rank(rank, handles):
    if rank < 2:
        become(1, handles[:2])
    become(2, handles)


@reconfigurable
def test_reconfigure_merges_two_groups(rank, handles):
    become(1 + (rank > 0), handles[1:] if rank else handles[:1])
    become(3, handles)


@reconfigurable
def test_reconfigure_after_an_abort_or_with_a_call_in_progress(rank, handles):
    become(1, handles)
    meet("connected", rank, 3)
    backend = dist.get_backend_impl(dist.group.WORLD, CPU)
    backend.abort()
    assert backend.get_error() == torch._C._distributed_c10d.ErrorType.SUCCESS
    become(2, handles)
    meet("connected again", rank, 3)
    work = dist.barrier(async_op=True) if rank == 0 else None
    become(3, handles)
    if work:
        pytest.raises(goccl.Error, work.wait)


@reconfigurable(killed=[0])
def test_reconfigure_after_a_death(rank, handles):
    become(1, handles)
    meet("connected", rank, 3)
    if rank == 0:
        die()
    with pytest.raises(goccl.Error, match="rank 0"):
        dist.barrier()
    become(2, handles[1:])
    dist.all_gather_object(got := [None, None], rank)
    dcp.save(mlp().state_dict(), checkpoint_id=os.environ["SHARED"] + "/saved")
    assert got == [1, 2] and os.path.exists(os.environ["SHARED"] + "/saved/.metadata")


@reconfigurable
def test_reconfigure_refuses_bad_arguments_and_stays_usable(rank, handles):
    become(rank, [handles[rank]])
    meet("alone", rank, 3)
    for uuid, listed, phrase in [
        (rank, [handles[rank]], "already used"),
        ((rank + 1) % 3, [handles[rank]], "already used"),
        (9, [handles[rank - 1]], "one must be this rank's"),
        (9, [handles[rank]] * 2, "must differ"),
    ]:
        with pytest.raises(RuntimeError, match=phrase):
            dist._reconfigure(uuid, listed)
        assert total_of_ranks() == 1
