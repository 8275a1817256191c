"""The ProcessGroup of PyTorch 2.8 to 2.13. It replaces PyTorch's own group, and so its calls skip the dispatcher."""

import collections
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import Store

from .._native import COLLECTIVES
from ._connection import Connection
from ._eager import eager
from ._fast_paths import FastPaths
from ._work import Work

_inflight_collectives_are_graph_inputs = torch._C._distributed_c10d._allow_inflight_collective_as_graph_input


@eager
class ProcessGroup(FastPaths, dist.ProcessGroup):
    supports_coalescing = supports_splitting = supports_shrinking = False

    def __init__(self, connection: Connection) -> None:
        dist.ProcessGroup.__init__(self, connection.rank, connection.size)  # type: ignore[call-arg, arg-type]
        self.connection, self._name, self._description = connection, "", ""
        # DDP.join hands C++ the work of a one-number all-reduce and drops it. Without its Python half, a wait on it never ends.
        self._tallies: collections.deque[Work] = collections.deque(maxlen=1024)

    def _started(self, work: Work) -> Work:
        if len(work.outputs) == 1 and _is_tally(work.outputs[0]):
            self._tallies.append(work)
        if _inflight_collectives_are_graph_inputs():
            _end_for_graph(work)
        return super()._started(work)

    def split_group(self, *args: Any, **kwargs: Any) -> dist.ProcessGroup:
        raise RuntimeError(f"goccl: split_group needs PyTorch 2.14 or later, not {torch.__version__}: use new_group")

    def merge_remote_group(self, *args: Any, **kwargs: Any) -> dist.ProcessGroup:
        raise RuntimeError(f"goccl: merge_remote_group needs PyTorch 2.14 or later, not {torch.__version__}")

    # The base class keeps the rest in C++ backends, and this group has none.

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    def get_group_store(self) -> Store:
        return self.connection.store

    @property
    def _device_types(self) -> list[torch.device]:
        """Where "cpu" is among these, PyTorch keeps barriers and object collectives there."""
        return [torch.device("cpu"), torch.device("cuda")] if torch.backends.cuda.is_built() else [torch.device("cpu")]

    def _get_backend(self, device: torch.device) -> "ProcessGroup":
        if torch.device(device).type not in ("cpu", "cuda"):
            raise RuntimeError(f"goccl: no backend for {device}; this one is for the CPU and CUDA")
        return self


def _end_for_graph(work: Work) -> None:
    """PyTorch's wait_tensor would not find the work, since only the dispatcher registers those."""
    if work.source is not None:
        for part in work.parts:
            part.cancel()
        raise RuntimeError("goccl: a receive in allow_inflight_collective_as_graph_input_ctx needs PyTorch 2.14 or later")
    if all(part._kinds == COLLECTIVES for part in work.parts):
        work.wait()


def _is_tally(tensor: torch.Tensor) -> bool:
    return tensor.numel() == 1 and type(tensor) is torch.Tensor and tensor.untyped_storage().nbytes() <= 8
