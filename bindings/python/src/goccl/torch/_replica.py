"""Keeps a DDP model training while its process group changes."""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import GradBucket
from torch.futures import Future
from torch.nn.parallel import DistributedDataParallel
from torch.utils.hooks import RemovableHandle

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
        self.reduced: list[int] = []
        self._has_new_order = False  # The reducer may have recorded the order of the gradients in this step.

    def reduce(self, state: object, bucket: GradBucket) -> Future[Tensor]:
        self._has_new_order = True
        future = self._hook(self._state, bucket)
        return future.then(self._record_live) if bucket.is_last() else future

    def end_step(self) -> None:
        self.reduced = []
        self._has_new_order = False

    def put_off_rebuild(self, model: Any, inputs: object) -> None:
        """Keep a forward pass that follows a backward pass in the same step from rebuilding the buckets, which broadcasts.

        The reducer forgets the order that it has recorded, and records it again in the next backward pass.
        """
        if not self._has_new_order or model._has_rebuilt_buckets or not torch.is_grad_enabled():
            return
        self._has_new_order = False
        if model.static_graph or not model.find_unused_parameters:
            model.reducer._reset_state()

    def _record_live(self, done: Future[Tensor]) -> Tensor:
        gradients = done.value()
        backend = backend_of(dist.group.WORLD)
        assert backend is not None
        self.reduced = backend.connection.collectives.live()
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
        self._forward_hook: RemovableHandle | None = None

    def attach(self) -> None:
        """Give the model a new reducer, on the current default group. It makes no collective."""
        model = self._model
        if self._hook is None:
            self._hook = _RecordingHook(*_hook_of(model))
            self._forward_hook = model.register_forward_pre_hook(self._hook.put_off_rebuild)
        model._remove_autograd_hooks()
        model.process_group = dist.group.WORLD
        model.__setstate__(model.__getstate__())
        model._has_rebuilt_buckets = False
        model._static_graph_delay_allreduce_enqueued = False
        model._comm_hooks.clear()
        model.register_comm_hook(None, self._hook.reduce)
        setattr(model, self._buffer_setting, False)

    def release(self) -> None:
        """Let DDP's forward pass broadcast again."""
        if self._forward_hook is not None:
            self._forward_hook.remove()
        setattr(self._model, self._buffer_setting, self._broadcasts_buffers)

    def broadcast(self) -> None:
        """Take the order of the buckets, if it is due, and the buffers from rank 0. If it raises, `attach` must follow."""
        if self._model.reducer._rebuild_buckets():
            self._model._has_rebuilt_buckets = True
        if self._broadcasts_buffers and self._model.modules_buffers:
            self._model._sync_buffers()

    def reduced(self) -> list[int]:
        """Return the group's ranks whose whole gradient has been all-reduced since `end_step`."""
        return [] if self._hook is None else self._hook.reduced

    def end_step(self) -> None:
        if self._hook is not None:
            self._hook.end_step()

    def gradients(self) -> list[Tensor | None]:
        return [parameter.grad for parameter in self.module.parameters()]

    def load_gradients(self, gradients: list[Tensor | None]) -> None:
        for parameter, gradient in zip(self.module.parameters(), gradients, strict=True):
            parameter.grad = gradient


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
