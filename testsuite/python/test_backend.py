"""What PyTorch's own tools and group operations see of the backend. Those that need a Backend are in dispatcher_suite.py."""

import contextlib
import gc
import itertools
import os
import threading
import time
import weakref
from datetime import timedelta
from unittest import mock

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from ranks import assert_same_weights, batch, die, join, meet, mlp, on_groups, run, train
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.parallel import DistributedDataParallel as DDP

import goccl.torch
from goccl.torch import _create

RECOVERING = {"GOCCL_RECOVERY_ENABLE": "true"}


@on_groups(2)
def test_the_profiler_shows_each_call(rank, size):
    with torch.profiler.profile(record_shapes=True) as profile:
        dist.all_reduce(torch.ones(3, 5))
        dist.broadcast(torch.ones(7), 0, async_op=True).wait()
    shapes = {event.name: event.input_shapes for event in profile.events()}
    assert shapes["goccl:all_reduce"] == [[3, 5]] and shapes["goccl:broadcast"] == [[7]]


@on_groups(2)
def test_sequence_numbers_count_calls(rank, size):
    group = dist.new_group()
    assert group._get_sequence_number_for_group() == 0
    for _ in range(3):
        dist.all_reduce(torch.ones(1), group=group)
    assert group._get_sequence_number_for_group() == 3


@on_groups(1, 3)
def test_premul_sum(rank, size):
    weighted = sum((other + 1) * other / 4 for other in range(size))
    for dtype, make, async_op in itertools.product([torch.float64, torch.bfloat16], [float, torch.tensor], [False, True]):

        def gives(call, output, *inputs, op=dist._make_nccl_premul_sum(make((rank + 1) / 4)), async_op=async_op):  # noqa: B008
            work = call(output, *inputs, op=op, async_op=async_op)
            assert not async_op or work.wait()
            return output.tolist()

        def own(count, dtype=dtype):
            return torch.full((count,), rank, dtype=dtype)

        assert gives(dist.all_reduce, own(2)) == [weighted] * 2
        assert gives(dist.reduce, own(1), 0) == [rank or weighted]
        assert gives(dist.reduce_scatter_tensor, own(2), own(2 * size)) == [weighted] * 2
        assert gives(dist.reduce_scatter, own(rank), [own(other) for other in range(size)]) == [weighted] * rank


@on_groups(2)
def test_a_tracer_never_drops_a_call(rank, size):
    def doubling(group):
        def doubled(x):
            y = x.clone()
            dist.all_reduce(y, group=group)
            return y

        return doubled

    with pytest.raises(RuntimeError):
        torch.jit.trace(doubling(dist.new_group()), torch.ones(1))
    if torch.__version__ >= "2.14":
        assert make_fx(doubling(None))(torch.ones(1))(torch.ones(1)) == 2
    else:
        with pytest.raises(RuntimeError, match="a traced program would lose this all_reduce"):
            make_fx(doubling(None))(torch.ones(1))


def test_a_mixed_backend_string_keeps_both_halves_or_is_refused():
    def body(rank, folder):
        def init():
            dist.init_process_group("cpu:goccl,cuda:gloo", f"file://{folder}/store", rank=rank, world_size=2)

        if torch.__version__ < "2.14":
            with pytest.raises(ValueError, match='cannot combine this backend with "cuda:gloo": make a group for each'):
                init()
            return
        init()
        names = [dist.group.WORLD._get_backend(torch.device(device)).name() for device in ("cpu", "cuda")]
        dist.all_reduce(total := torch.ones(1))
        assert names == ["goccl", "gloo"] and total == 2 and goccl.torch.live() == [0, 1]

    run(2, body, env={"GLOO_SOCKET_IFNAME": "lo"})


def test_an_old_release_is_refused_at_init():
    def body(rank, folder):
        with (
            mock.patch("torch.__version__", "2.7.1+cpu"),
            pytest.raises(RuntimeError, match="2.7.1.cpu is too old.* 2.8 or later"),
        ):
            join(rank, 1, folder)

    run(1, body)


@on_groups(2)
def test_lists_move_without_a_copy(rank, size):
    def blocks():
        return [torch.full((1000,), float(rank)) for _ in range(size)]

    one, many, others = blocks()[0], blocks(), blocks()
    with torch.profiler.profile() as profile:
        dist.all_gather(many, one)
        dist.all_gather(many, many[rank])
        dist.all_to_all(others, many)
        dist.reduce_scatter(one, many, async_op=True).wait()
        dist.gather(one, many if rank == 0 else None, 0)
        dist.scatter(one, many if rank == 0 else None, 0)
    assert [event.name for event in profile.events() if event.name in ("aten::copy_", "aten::cat")] == []
    assert one.tolist() == [2 * rank] * 1000 and all(block.tolist() == [rank] * 1000 for block in others)


@on_groups(2)
def test_lists_that_overlap(rank, size):
    data = torch.arange(2.0) + 10 * rank
    dist.all_to_all(list(data.split(1)), list(data.split(1)))
    assert data.tolist() == [rank, 10 + rank]
    dist.all_gather(list(data.split(1)), data[1:])
    assert data.tolist() == [10, 11]
    dist.all_gather([last := torch.zeros(1)] * 2, torch.tensor([rank + 1.0]))
    assert last == 2
    dist.all_reduce_coalesced([data, data, data[1:]])
    assert data.tolist() == [20, 22]


@on_groups(2)
def test_a_barrier_ends_after_started_calls(rank, size):
    gaps = torch.ones(8)[::2]
    work = dist.all_reduce(gaps, async_op=True)
    dist.barrier()
    assert gaps.tolist() == [2] * 4 and work.is_completed()


@on_groups(2)
def test_a_new_group_of_all_ranks_has_its_own_settings_and_failures(rank, size):
    dist.group.WORLD.abort()
    dist.barrier(dist.new_group())
    with mock.patch.dict(os.environ, {"GOCCL_DETERMINISTIC": "true"} if rank else {}):
        pytest.raises(goccl.Error, dist.new_group).match("GOCCL_DETERMINISTIC")
    if rank == 0:
        with pytest.raises(goccl.Error, match="rank 1 did not .* the process group's timeout= in PyTorch"):
            dist.new_group(timeout=timedelta(milliseconds=50))
    else:
        dist.new_group([0])  # It keeps the groups' names in step.
    meet("timed out", rank, size)
    dist.all_reduce(total := torch.ones(1), group=dist.new_group())
    assert total == 2


@on_groups(3, env=RECOVERING, killed=[2])
def test_gradients_stay_the_mean_after_a_loss_or_the_step_fails(rank, size):
    def model(hook=None, **options):
        wrapped = DDP(mlp(), process_group=(group := dist.new_group()), **options)
        if hook:
            wrapped.register_comm_hook(group, hook)
        return wrapped

    def two_stages(group, bucket):
        def second(_):
            if rank == 2:
                die()
            return dist.all_reduce(bucket.buffer(), group=group, async_op=True).get_future().wait()[0]

        time.sleep(0.1 * rank)
        future = dist.all_reduce(torch.ones(1), group=group, async_op=True).get_future().then(second)
        time.sleep(0.5)  # The callback runs on the completion thread meanwhile.
        return future

    summing = [model(), model(default_hooks.fp16_compress_hook), model(static_graph=True), model(find_unused_parameters=True)]
    chained = model(two_stages)
    averaging = model(default_hooks.fp16_compress_wrapper(goccl.torch.average_hook), find_unused_parameters=True)
    dist.barrier()
    for wrapped in (chained, *summing):
        with pytest.raises(RuntimeError, match="lacks rank 2, so it would be 2/3 of the mean: .*average_hook"):
            train(wrapped, [batch(0, rank)])
    assert_same_weights(train(averaging, [batch(0, rank)]), train(mlp(), [batch(0, 0, 1)]), rtol=0, atol=1e-4)
    dist.all_reduce(total := torch.ones(1))
    assert total == 2


@on_groups(2)
def test_threads_make_groups_in_different_orders(rank, size):
    def late_create(options, *args, create=_create.create):
        if is_first := not named.is_set():
            named.set()
        time.sleep(0.3 * (is_first and rank))
        return create(options, *args)

    def total(value):
        dist.all_reduce(data := torch.tensor(value), group=dist.new_group())
        totals.append(data.item())

    named, totals = threading.Event(), []
    with mock.patch.object(_create, "create", late_create):
        first = threading.Thread(target=total, args=(1,))
        first.start()
        named.wait()
        total(100)
        first.join()
    assert sorted(totals) == [2, 200]


@on_groups(2)
def test_a_bad_parameter_fails_every_rank_at_once(rank, size):
    with pytest.raises(goccl.Error, match="GOCCL_BUFFSIZE"):
        dist.new_group(pg_options={"GOCCL_BUFFSIZE": "lots"})


@on_groups(2)
def test_a_failed_step_does_not_keep_its_model_alive(rank, size):
    def fail():
        model = DDP(mlp(), process_group=(group := dist.new_group()))
        dist.barrier()
        group.abort()
        with contextlib.suppress(RuntimeError):
            train(model, [batch(0, rank)])
        return weakref.ref(model)

    gc.disable()
    train(mlp(), [batch(0, rank)])  # PyTorch's imports in a first step hold their callers' frames.
    assert fail()() is None


@on_groups(2)
def test_a_graph_waits_for_a_call_in_flight(rank, size):
    time.sleep(0.1 * rank)
    with functional.allow_inflight_collective_as_graph_input_ctx():
        dist.all_reduce(total := torch.ones(1), async_op=True)
        assert torch.ops._c10d_functional.wait_tensor(total) == 2
