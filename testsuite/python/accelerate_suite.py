"""Accelerate gives the weights that one process gets. Only the newest Python environment has Accelerate."""

import os

import torch
import torch.distributed as dist
from accelerate import Accelerator
from ranks import assert_same_weights, batch, mlp, on_groups, train
from test_training import STEPS, reference
from torch.nn.parallel import DistributedDataParallel as DDP


@on_groups(2, 3)
def test_accelerate(rank, size):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(size), LOCAL_WORLD_SIZE=str(size))
    accelerator, model = Accelerator(cpu=True), mlp()
    loader = torch.utils.data.DataLoader(torch.cat([batch(step, *range(size)) for step in STEPS]), 4)
    model, loader = accelerator.prepare(model, loader)
    assert isinstance(model, DDP) and dist.get_backend(model.process_group) == "goccl"
    assert_same_weights(train(model, loader), reference(size))
    assert accelerator.gather(torch.tensor([rank])).tolist() == list(range(size))
    assert accelerator.reduce(torch.tensor(2.0 * rank), "mean") == size - 1
    accelerator.wait_for_everyone()
