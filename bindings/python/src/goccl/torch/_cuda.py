"""Puts a group's calls on CUDA tensors on PyTorch's streams."""

from collections.abc import Sequence

import torch

from .._handle import Handle
from .._native import Call
from .._work import Work
from ._tensors import Staging


class DeviceComm:
    """A communicator on one CUDA device. Its calls run after the work on their caller's current stream.

    No stream of the program ever waits for a call in place of a thread. A call that has failed frees its
    stream with undefined data, and only a thread that waits can be told so.
    """

    def __init__(self, host: Handle, device: torch.device) -> None:
        self.device = device
        # Started calls run here. Futures take their callbacks' streams from the pool of normal priority, so never this one.
        self.stream = torch.cuda.Stream(device, priority=-1)
        # The library leaves its device selected on the thread, so each call restores the program's.
        with torch.cuda.device(device):
            self.handle = host.for_device(device.index)

    def run(self, calls: Sequence[Call]) -> None:
        with torch.cuda.device(self.device), self.handle.on_stream(torch.cuda.current_stream().cuda_stream):
            self.handle.run(calls)

    def start(self, calls: Sequence[Call], staging: Staging) -> Work:
        with torch.cuda.device(self.device), self.handle.on_stream(self.stream.cuda_stream):
            self.stream.wait_stream(torch.cuda.current_stream())
            return staging.start(self.handle, calls, self.stream)
