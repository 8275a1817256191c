"""Keeps a DDP model training while its process group changes."""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import GradBucket
from torch.futures import Future
from torch.nn.parallel import DistributedDataParallel

from ._create import backend_of
from ._eager import eager

_Hook = Callable[[Any, GradBucket], Future[Tensor]]


@eager
class _RecordingHook:
    """Runs a communication hook, and records which ranks were alive when the last bucket was reduced.

    It must not refer to the model, because the garbage collector cannot see a cycle through the reducer.
    """

    def __init__(self, hook: _Hook, state: object) -> None:
        self._hook = hook
        self._state = state
        self._reduced: list[int] = []

    def reduce(self, state: object, bucket: GradBucket) -> Future[Tensor]:
        future = self._hook(self._state, bucket)
        return future.then(self._record_live) if bucket.is_last() else future

    def take_reduced(self) -> list[int]:
        reduced = self._reduced
        self._reduced = []
        return reduced

    def _record_live(self, done: Future[Tensor]) -> Tensor:
        gradients = done.value()
        backend = backend_of(dist.group.WORLD)
        assert backend is not None
        self._reduced = backend.connection.collectives.live()
        return gradients


class Replica:
    """DDP's forward pass broadcasts from rank 0, and fails if that rank is dead. So `broadcast` does that between steps."""

    def __init__(self, model: object) -> None:
        self._model: Any = _ddp_of(model)
        self.module: torch.nn.Module = self._model.module
        # PyTorch 2.14 has renamed this setting.
        self._buffer_setting = "forward_sync_buffers" if "forward_sync_buffers" in vars(self._model) else "broadcast_buffers"
        self._broadcasts_buffers = getattr(self._model, self._buffer_setting)
        self._hook: _RecordingHook | None = None

    def attach(self) -> None:
        """Give the model a new reducer, on the current default group. It makes no collective."""
        model = self._model
        if self._hook is None:
            self._hook = _RecordingHook(*_hook_of(model))
        model._remove_autograd_hooks()
        model.process_group = dist.group.WORLD
        model.__setstate__(model.__getstate__())
        model._has_rebuilt_buckets = False
        model._static_graph_delay_allreduce_enqueued = False
        model._comm_hooks.clear()
        model.register_comm_hook(None, self._hook.reduce)
        setattr(model, self._buffer_setting, False)

    def release(self) -> None:
        """Let DDP's forward pass broadcast the buffers again."""
        setattr(self._model, self._buffer_setting, self._broadcasts_buffers)

    def broadcast(self) -> None:
        """Take the order of the buckets, if it is due, and the buffers from rank 0. If it raises, `attach` must follow."""
        if self._model.reducer._rebuild_buckets():
            self._model._has_rebuilt_buckets = True
        if self._broadcasts_buffers and self._model.modules_buffers:
            self._model._sync_buffers()

    def take_reduced(self) -> list[int]:
        """Return the group's ranks whose whole gradient has been all-reduced since the last call."""
        return [] if self._hook is None else self._hook.take_reduced()


def _ddp_of(model: object) -> DistributedDataParallel:
    model = getattr(model, "_orig_mod", model)  # torch.compile wraps it.
    if not isinstance(model, DistributedDataParallel):
        raise TypeError(f"goccl: Elastic needs DistributedDataParallel(module, init_sync=False), not a {type(model).__name__}")
    if model.process_group is not dist.group.WORLD:
        raise ValueError("goccl: Elastic needs DDP on the default process group")
    if model.device_type != "cpu":
        raise ValueError(f"goccl: Elastic needs a model on the CPU, since calls on {model.device_type} do not survive a loss")
    if model._use_python_reducer or model._delay_all_reduce_params:
        raise ValueError("goccl: Elastic supports neither DDP's Python reducer nor delay_all_reduce_named_params")
    return model


def _hook_of(model: Any) -> tuple[_Hook, object]:
    """Return the program's hook and its state. To a hook, None means whichever group is the default."""
    from . import average_hook  # The package imports this module first.

    if not model._comm_hooks:
        return average_hook, None
    hook, state = model._comm_hooks[0]
    return hook, None if state is model.process_group else state
