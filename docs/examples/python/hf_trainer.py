"""Fits a line with Hugging Face's Trainer.

torchrun --nproc-per-node 2 hf_trainer.py
mpiexec -n 2 python hf_trainer.py
"""

import torch
from transformers import Trainer, TrainingArguments

torch.distributed.init_process_group("goccl", "goccl://")  # This is the only line for goccl. Trainer adopts the group.


class Line(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.line = torch.nn.Linear(1, 1)

    def forward(self, x: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"loss": (self.line(x) - labels).square().mean()}


torch.manual_seed(0)
model = Line()
points = [{"x": x, "labels": 3 * x + 1} for x in torch.randn(2400, 1)]
arguments = TrainingArguments(
    use_cpu=True, optim="sgd", learning_rate=0.2, num_train_epochs=1, save_strategy="no", report_to="none", disable_tqdm=True
)
Trainer(model, arguments, train_dataset=points).train()
print(f"rank {arguments.process_index} has y = {model.line.weight.item():.2f} x + {model.line.bias.item():.2f}\n", end="")
