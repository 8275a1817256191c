"""Fits a line while rank 0 is killed: goccl run -n 3 --grace 24h -- python survive.py"""

import os
import signal

import torch
import torch.distributed as dist

import goccl.torch

dist.init_process_group("goccl", pg_options={"GOCCL_RECOVERY_ENABLE": True})
rank = dist.get_rank()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
model.register_comm_hook(None, goccl.torch.average_hook)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
torch.manual_seed(rank)
for step in range(100):
    if step == 5 and rank == 0:
        os.kill(os.getpid(), signal.SIGKILL)
    x = torch.randn(16, 1)
    optimizer.zero_grad()
    (model(x) - (3 * x + 1)).square().mean().backward()
    optimizer.step()
print(f"rank {rank} has y = {model.module.weight.item():.2f} x + {model.module.bias.item():.2f} with {goccl.torch.live()}")
