"""Fits a line with DDP: torchrun --nproc-per-node 2 ddp.py"""

import torch
import torch.distributed as dist

dist.init_process_group("goccl")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
torch.manual_seed(dist.get_rank())
for _ in range(100):
    x = torch.randn(16, 1)
    optimizer.zero_grad()
    (model(x) - (3 * x + 1)).square().mean().backward()
    optimizer.step()
print(f"rank {dist.get_rank()} has y = {model.module.weight.item():.2f} x + {model.module.bias.item():.2f}\n", end="")
dist.destroy_process_group()
