"""Timers of whole steps of training and decoding.

Each is checked against the same model in one process: decoding at every step, and training by the
gradients of its third step, which comes after DDP has rebuilt its buckets.
"""

import copy
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from bench_calls import synchronizer
from bench_timing import Timer
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.functional import linear, mse_loss
from torch.nn.parallel import DistributedDataParallel

import goccl.torch

# A batch is inputs and their targets.
Batch = tuple[torch.Tensor, torch.Tensor]

MICROBATCHES = 8
# Each block of the decoder ends in an all-reduce of one token's 256 floats, which is 1 KiB.
DECODER_BLOCKS = 24
DECODER_WIDTH = 256


def _expect_close(got: torch.Tensor, want: torch.Tensor) -> None:
    if isinstance(got, DTensor):
        got = got.full_tensor()
    error = float((got - want).norm() / want.norm())
    if not error < 1e-3:
        raise AssertionError(f"the result differs from that of one process by {error:.2%}")


def _training(model: nn.Module, forward_backward: Callable[[], object], device: str = "cpu") -> Timer:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    synchronize = synchronizer(device)

    def timer() -> float:
        began = time.perf_counter()
        optimizer.zero_grad()
        forward_backward()
        optimizer.step()
        synchronize()
        return time.perf_counter() - began

    return timer


def _backward(model: nn.Module, batches: list[Batch]) -> None:
    for inputs, targets in batches:
        loss = mse_loss(model(inputs), targets)
        (loss / len(batches)).backward()


def _check_training(step: Timer, model: nn.Module, reference: nn.Module, batches: list[Batch]) -> None:
    """The reference trains on all the batches. It has the model's parameters under the same names, and may have more."""
    reference_step = _training(reference, lambda: _backward(reference, batches))
    for _ in range(3):
        step()
        reference_step()
    for name, parameter in model.named_parameters():
        _expect_close(parameter.grad, reference.get_parameter(name).grad)


def _large_mlp(ranks: int, device: str = "cpu") -> tuple[nn.Sequential, list[Batch]]:
    """Return a model of 10.4M parameters, and a batch of 16 for each rank."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(1024, 2048), nn.ReLU(), nn.Linear(2048, 3072), nn.ReLU(), nn.Linear(3072, 640))
    batches = [(torch.randn(16, 1024, device=device) + rank, torch.randn(16, 640, device=device)) for rank in range(ranks)]
    return model.to(device), batches


def _ddp(group: dist.ProcessGroup, model: nn.Module, batches: list[Batch], device: str = "cpu", hooked: bool = False) -> Timer:
    reference = copy.deepcopy(model)
    wrapped = DistributedDataParallel(model, process_group=group)
    if hooked:
        wrapped.register_comm_hook(group, goccl.torch.average_hook)
    step = _training(model, lambda: _backward(wrapped, [batches[group.rank()]]), device)
    _check_training(step, model, reference, batches)
    return step


def large_ddp(group: dist.ProcessGroup, device: str = "cpu", hooked: bool = False) -> Timer:
    model, batches = _large_mlp(group.size(), device)
    return _ddp(group, model, batches, device, hooked)


def _skip(_: None, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    future: torch.futures.Future[torch.Tensor] = torch.futures.Future()
    future.set_result(bucket.buffer())
    return future


def large_ddp_without_all_reduce(group: dist.ProcessGroup, device: str = "cpu") -> Timer:
    """No backend can be faster than this."""
    model, batches = _large_mlp(group.size(), device)
    wrapped = DistributedDataParallel(model, process_group=group)
    wrapped.register_comm_hook(None, _skip)
    return _training(model, lambda: _backward(wrapped, [batches[group.rank()]]), device)


def small_ddp(group: dist.ProcessGroup) -> Timer:
    """The model is 2 transformer layers of width 64, and a batch is 2 sequences of 16 tokens."""
    torch.manual_seed(0)
    model = nn.Sequential(*(nn.TransformerEncoderLayer(64, 4, 256, dropout=0, batch_first=True) for _ in range(2)))
    batches = [(torch.randn(2, 16, 64), torch.randn(2, 16, 64)) for _ in range(group.size())]
    return _ddp(group, model, batches)


def _mesh_of(group: dist.ProcessGroup) -> DeviceMesh:
    """Meshes of the same ranks and names are equal, so DTensor's caches would give one backend's mesh to the other."""
    return DeviceMesh.from_group(group, "cpu", mesh_dim_names=(f"group {group.group_name}",))


def large_fsdp(group: dist.ProcessGroup) -> Timer:
    model, batches = _large_mlp(group.size())
    reference = copy.deepcopy(model)
    mesh = _mesh_of(group)
    linear_layers = [layer for layer in model if isinstance(layer, nn.Linear)]
    for module in (*linear_layers, model):
        fully_shard(module, mesh=mesh)
        if dist.get_backend(group) == "gloo" and torch.__version__ < "2.13":
            module.set_force_sum_reduction_for_comms(True)  # In 2.8, Gloo's reduce-scatter silently sums when asked for AVG.
    step = _training(model, lambda: _backward(model, [batches[group.rank()]]))
    _check_training(step, model, reference, batches)
    return step


def pipeline(group: dist.ProcessGroup) -> Timer:
    """Each rank's stage is 2 linear layers of width 256, and a microbatch has 4 rows."""
    torch.manual_seed(0)
    rank, size = group.rank(), group.size()
    stages = [nn.Sequential(nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, 256)) for _ in range(size)]
    reference = copy.deepcopy(nn.Sequential(*stages))
    inputs, targets = torch.randn(2, 4 * MICROBATCHES, 256)
    stage = PipelineStage(stages[rank], rank, size, torch.device("cpu"), group=group)
    schedule = Schedule1F1B(stage, MICROBATCHES, mse_loss)
    arguments = [inputs] if stage.is_first else []
    step = _training(stages[rank], lambda: schedule.step(*arguments, target=targets if stage.is_last else None))
    _check_training(step, nn.ModuleDict({str(rank): stages[rank]}), reference, [(inputs, targets)])
    return step


class _DecoderBlock(nn.Module):
    def __init__(self, ranks: int) -> None:
        super().__init__()
        self.up = nn.Linear(DECODER_WIDTH, 128 * ranks, bias=False)
        self.down = nn.Linear(128 * ranks, DECODER_WIDTH, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.down(self.up(x).relu())


def _decoder(ranks: int) -> nn.Sequential:
    torch.manual_seed(0)
    return nn.Sequential(*(_DecoderBlock(ranks) for _ in range(DECODER_BLOCKS))).requires_grad_(False)


def _decoding(decode: Callable[[torch.Tensor], torch.Tensor], ranks: int) -> Timer:
    reference = _decoder(ranks)
    token = torch.randn(1, DECODER_WIDTH)
    want = reference(token)

    @torch.no_grad()
    def timer() -> float:
        began = time.perf_counter()
        got = decode(token)
        took = time.perf_counter() - began
        _expect_close(got, want)
        return took

    timer()  # The first call compiles, and would distort the length of a batch.
    return timer


def functional_decoding(group: dist.ProcessGroup, compiled: bool = False) -> Timer:
    rank, size = group.rank(), group.size()
    shards = [(b.up.weight.chunk(size, 0)[rank].clone(), b.down.weight.chunk(size, 1)[rank].contiguous()) for b in _decoder(size)]

    def decode(x: torch.Tensor) -> torch.Tensor:
        for up, down in shards:
            x = x + functional.all_reduce(linear(linear(x, up).relu(), down), "sum", group)
        return x

    return _decoding(torch.compile(decode, fullgraph=True) if compiled else decode, size)


def dtensor_decoding(group: dist.ProcessGroup) -> Timer:
    model = _decoder(group.size())
    mesh = _mesh_of(group)
    for block in model:
        parallelize_module(block, mesh, {"up": ColwiseParallel(), "down": RowwiseParallel()})
    return _decoding(model, group.size())
