"""Fits a line with Lightning.

torchrun --nproc-per-node 2 lightning_trainer.py
mpiexec -n 2 python lightning_trainer.py
"""

import lightning
import torch

torch.distributed.init_process_group("goccl", "goccl://")  # This is the only line for goccl. Lightning adopts the group.


class Line(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.line = torch.nn.Linear(1, 1)

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        (x,) = batch
        return torch.nn.functional.mse_loss(self.line(x), 3 * x + 1)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


torch.manual_seed(0)
model = Line()
points = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.randn(2400, 1)), batch_size=8)
trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=1, barebones=True)
trainer.fit(model, points)
print(f"rank {trainer.global_rank} has y = {model.line.weight.item():.2f} x + {model.line.bias.item():.2f}\n", end="")
