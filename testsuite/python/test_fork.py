"""average_hook puts DDP's buckets in shared memory, where they must behave as private memory across a fork."""

import ctypes
import gc
import os

import torch
from ranks import CAN_MOVE_BUCKETS, assert_same_weights, batch, is_shared, on_groups, train, wide
from torch.nn.parallel import DistributedDataParallel as DDP

import goccl.torch


def trained(rank):
    """Return a model, and a gradient that is a view of one of its buckets."""
    model = DDP(wide(), gradient_as_bucket_view=True)
    model.register_comm_hook(None, goccl.torch.average_hook)
    train(model, [batch(step, rank) for step in range(3)])
    gradient = model.module[2].weight.grad
    assert is_shared(gradient) == CAN_MOVE_BUCKETS
    return model, gradient


def start_child(fork, gradient, want):
    """Fork a child that checks and overwrites the gradient. Return a function that lets it do so, and waits for it."""
    reader, writer = os.pipe()
    child = fork()
    if child == 0:
        try:
            os.read(reader, 1)
            unchanged = bool((gradient == want).all())
            gradient.fill_(-1)
            os._exit(0 if unchanged else 1)
        finally:
            os._exit(2)

    def finish():
        os.write(writer, b"!")
        return os.waitpid(child, 0)[1]

    return finish


@on_groups(2)
def test_neither_process_sees_the_others_writes(rank, size):
    model, gradient = trained(rank)
    for fork in (os.fork, ctypes.PyDLL(None).fork):  # the second runs none of Python's hooks
        children = []
        for value in (1, 1, 2, 0):
            children.append(start_child(fork, gradient.fill_(value), value))
        gradient.fill_(3)
        assert [finish() for finish in children] == [0] * 4, "a child saw a later write"
        assert (gradient == 3).all(), "the parent saw a child's write"
        train(model, [batch(0, rank)])
    del model, gradient
    gc.collect()
    assert start_child(os.fork, torch.zeros(1 << 20), 0)() == 0  # it may lie where a bucket was


@on_groups(2)
def test_a_data_loaders_worker_writes_a_gradient(rank, size):
    (model, gradient), (undisturbed, _) = trained(rank), trained(rank)
    before = gradient.clone()
    loader = torch.utils.data.DataLoader(
        [batch(3, rank)], None, num_workers=1, multiprocessing_context="fork", worker_init_fn=lambda _: gradient.fill_(-1)
    )
    batches = list(loader)
    assert torch.equal(gradient, before)
    assert_same_weights(train(model, batches), train(undisturbed, batches), rtol=0, atol=0)
    assert is_shared(model.module[2].weight.grad) == CAN_MOVE_BUCKETS
