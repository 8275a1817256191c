"""Each way to train on several ranks gives the weights that one process gets."""

import os

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from ranks import CAN_MOVE_BUCKETS, assert_same_weights, batch, die, is_shared, mlp, on_groups, train, wide
from torch import nn
from torch.distributed.checkpoint.state_dict import get_model_state_dict, set_model_state_dict
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel as DDP

import goccl.torch

STEPS = range(4)


def own(rank):
    return (batch(step, rank) for step in STEPS)


def reference(size, make=mlp):
    return train(make(), (batch(step, *range(size)) for step in STEPS))


@on_groups(2, 3)
def test_ddp(rank, size):
    want = reference(size, wide)
    for options in ({}, {"find_unused_parameters": True}, {"static_graph": True}):
        model = wide()
        with torch.no_grad():
            model[0].weight += rank  # DDP starts from rank 0's
        assert_same_weights(train(DDP(model, bucket_cap_mb=1, **options), own(rank)), want)


@on_groups(2)
def test_average_hook_moves_buckets_to_shared_memory(rank, size):
    moved, plain = (DDP(wide(), gradient_as_bucket_view=True) for _ in range(2))
    moved.register_comm_hook(None, goccl.torch.average_hook)
    assert_same_weights(train(moved, own(rank)), train(plain, own(rank)), rtol=0, atol=0)
    assert is_shared(moved.module[2].weight.grad) == CAN_MOVE_BUCKETS and not is_shared(plain.module[2].weight.grad)


@on_groups(3)
def test_ddp_with_sparse_gradients_buffers_and_uneven_inputs(rank, size):
    def embedding():
        torch.manual_seed(0)
        model = nn.Sequential(nn.Embedding(9, 12, sparse=True), nn.Linear(12, 2))
        model.register_buffer("flags", torch.tensor([rank == 0, rank > 0]))
        return model

    model = train(DDP(embedding()), (torch.tensor([rank, step]) for step in STEPS))
    assert_same_weights(model, train(embedding(), (torch.tensor([*range(size), *[step] * size]) for step in STEPS)))
    assert model.module.flags.tolist() == [True, False]

    model = DDP(mlp())
    with model.join(divide_by_initial_world_size=False):
        train(model, (batch(step, rank) for step in range(rank + 1)))
    assert_same_weights(model, train(mlp(), (batch(step, *range(step, size)) for step in range(size))))


@on_groups(2)
def test_ddp_all_reduces_while_backward_goes_on(rank, size):
    """The first layer's backward waits for a bucket of later layers, and so would hang without overlap."""
    model, futures, waited = DDP(wide(), bucket_cap_mb=1), [], []

    def hook(_, bucket):
        futures.append(goccl.torch.average_hook(None, bucket))
        return futures[-1]

    model.register_comm_hook(None, hook)
    train(model, own(rank))
    futures.clear()
    model.module[0].weight.register_hook(lambda _: waited.append(futures[0].wait()))
    train(model, [batch(0, rank)])
    assert len(waited) == 1 and len(futures) > 1


@on_groups(2)
def test_compiled_code_calls_the_backend(rank, size):
    def step(x):
        dist.all_reduce(x, async_op=True).wait()
        dist.barrier()
        return x + len(goccl.torch.live()) + goccl.torch.alloc(1)

    assert torch.compile(step, backend="aot_eager")(torch.ones(1)) == 4
    for hook in (None, goccl.torch.average_hook):
        model = DDP(mlp())
        if hook:
            model.register_comm_hook(None, hook)
        assert_same_weights(train(torch.compile(model, backend="aot_eager"), own(rank)), reference(size))


def sharded(mesh=None, **options):
    model = mlp()
    for module in (model[0], model[2], model):
        fully_shard(module, mesh=mesh or dist.init_device_mesh("cpu", (dist.get_world_size(),)), **options)
    return model


@on_groups(2, 3)
def test_fsdp2(rank, size):
    assert_same_weights(train(sharded(), own(rank)), reference(size))
    narrow = train(sharded(mp_policy=MixedPrecisionPolicy(torch.bfloat16, torch.bfloat16)), own(rank))
    assert_same_weights(narrow, reference(size), rtol=0, atol=0.01)


@on_groups(4)
def test_fsdp2_with_replicas(rank, size):
    mesh = dist.init_device_mesh("cpu", (2, 2), mesh_dim_names=("replica", "shard"))
    assert_same_weights(train(sharded(mesh), own(rank)), reference(size))


@on_groups(2, 3)
def test_tensor_parallel(rank, size):
    mesh = dist.init_device_mesh("cpu", (1, size), mesh_dim_names=("data", "tensor"))
    model = parallelize_module(mlp(), mesh["tensor"], {"0": ColwiseParallel(), "2": RowwiseParallel()})
    assert_same_weights(train(model, own(0)), reference(1))


@on_groups(2, 3)
def test_distributed_checkpoint(rank, size):
    state, folder = get_model_state_dict(train(sharded(), own(rank))), os.environ["SHARED"]
    dcp.save(state, checkpoint_id=folder + "/now")
    dcp.async_save(state, checkpoint_id=folder + "/later").result()
    for name, model in (("/now", sharded()), ("/later", mlp())):
        dcp.load(loaded := get_model_state_dict(model), checkpoint_id=folder + name)
        set_model_state_dict(model, loaded)
        assert_same_weights(model, reference(size))


@on_groups(2)
def test_data_loader_forks(rank, size):
    loader = torch.utils.data.DataLoader(list(own(rank)), None, num_workers=2, multiprocessing_context="fork")
    for _ in range(5):
        waiting = dist.irecv(torch.zeros(1), 1 - rank)  # so that goccl's threads are at work during the forks
        assert_same_weights(train(DDP(mlp()), loader), reference(size))
        dist.send(torch.zeros(1), 1 - rank)
        waiting.wait()


def outlive(rank, victim, during_backward):
    def batches():
        for step in STEPS:
            if step == 2 and rank == victim:
                model.module[0].weight.register_hook(lambda _: die()) if during_backward else die()
            yield batch(step, rank)

    model = DDP(mlp())
    model.register_comm_hook(None, goccl.torch.average_hook)
    left = [other for other in range(3) if other != victim]
    want = train(mlp(), (batch(step, *(range(3) if step < 2 else left)) for step in STEPS))
    assert_same_weights(train(model, batches()), want)
    assert goccl.torch.live() == left


@on_groups(3, env={"GOCCL_RECOVERY_ENABLE": "true"}, killed=[0])
def test_training_outlives_rank_0(rank, size):
    outlive(rank, 0, False)


@on_groups(3, env={"GOCCL_RECOVERY_ENABLE": "true"}, killed=[2])
def test_training_outlives_a_rank_killed_in_backward(rank, size):
    outlive(rank, 2, True)
