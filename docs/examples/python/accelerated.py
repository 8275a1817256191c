"""Fits a line with Hugging Face Accelerate.

torchrun --nproc-per-node 2 accelerated.py
mpiexec -n 2 python accelerated.py
"""

import torch
from accelerate import Accelerator

torch.distributed.init_process_group("goccl", "goccl://")  # This is the only line for goccl. Accelerate adopts the group.
accelerator = Accelerator(cpu=True)

torch.manual_seed(0)
line = torch.nn.Linear(1, 1)
points = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.randn(2400, 1)), batch_size=8)
model, optimizer, points = accelerator.prepare(line, torch.optim.SGD(line.parameters(), lr=0.1), points)
for (x,) in points:
    optimizer.zero_grad()
    accelerator.backward((model(x) - (3 * x + 1)).square().mean())
    optimizer.step()
print(f"rank {accelerator.process_index} has y = {line.weight.item():.2f} x + {line.bias.item():.2f}\n", end="")
accelerator.end_training()
