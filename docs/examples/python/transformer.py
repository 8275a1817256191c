"""Trains a small transformer with plain DDP: OMP_NUM_THREADS=1 goccl run -n 3 -- python transformer.py"""

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler

TOKENS, LENGTH, WIDTH, EPOCHS = 16, 8, 64, 10


class Sorter(nn.Module):
    """Predicts the sorted order of a sequence of tokens."""

    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(TOKENS, WIDTH)
        self.positions = nn.Parameter(torch.randn(LENGTH, WIDTH))
        layers = [nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, dropout=0, batch_first=True) for _ in range(2)]
        self.layers = nn.Sequential(*layers, nn.Linear(WIDTH, TOKENS))

    def forward(self, sequences: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.layers(self.tokens(sequences) + self.positions)
        return logits


def loss_of(model: nn.Module, sequences: torch.Tensor) -> torch.Tensor:
    return nn.functional.cross_entropy(model(sequences).transpose(1, 2), sequences.sort().values, label_smoothing=0.1)


dist.init_process_group("goccl")
torch.manual_seed(0)
training, held_out = torch.randint(TOKENS, (5800, LENGTH)).split(4800)
sampler = DistributedSampler[torch.Tensor](training)
loader = DataLoader(training, batch_size=16, sampler=sampler)
model = DistributedDataParallel(Sorter())
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.01, total_iters=EPOCHS * len(loader))

for epoch in range(EPOCHS):
    sampler.set_epoch(epoch)
    for batch in loader:
        optimizer.zero_grad()
        loss_of(model, batch).backward()
        optimizer.step()
        scheduler.step()

if dist.get_rank() == 0:
    print(f"{dist.get_world_size()} ranks have reached a loss of {loss_of(model.module, held_out).item():.4f}")
dist.destroy_process_group()
