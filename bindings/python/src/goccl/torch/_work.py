"""PyTorch's Work and Future, over goccl's."""

import functools
from collections.abc import Callable, Sequence
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor
from torch.futures import Future

from .. import _work
from .._library import Envelope
from ._eager import eager


def seconds(timeout: timedelta | None) -> float | None:
    """PyTorch writes "no limit" as None, 0 or -1 ms."""
    limit = 0 if timeout is None else timeout.total_seconds()
    return limit if limit > 0 else None


@eager
class Work(dist.Work):
    def __init__(
        self, parts: Sequence[_work.Work], outputs: list[Tensor], limit: float | None = None, envelope: Envelope | None = None
    ) -> None:
        super().__init__()
        self._parts, self._outputs = parts, outputs
        self._limit, self._envelope = limit, envelope
        self._future: Future[list[Tensor]] | None = None
        self._unset: list[Future[None]] = []  # what completes _future, until a thread takes it

    def wait(self, timeout: timedelta | None = None) -> bool:
        for part in self._parts:
            part.wait(seconds(timeout) or self._limit)
        if self._future is not None:
            # Another thread may have seen the end first, and not yet have completed the future.
            _set(self._unset)
            self._future.wait()
        return True

    def synchronize(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        return all(part.done() for part in self._parts) and (self._future is None or self._future.done())

    def exception(self) -> Exception | None:
        return next((part._error for part in self._parts if part.done() and part._error), None)

    def is_success(self) -> bool:
        return self.exception() is None

    def result(self) -> list[Tensor]:
        self.wait()
        return self._outputs

    def _source_rank(self) -> int:
        if self._envelope is None:
            raise RuntimeError("goccl: only a receive has a source rank")
        self.wait()
        return self._envelope.rank

    source_rank = _source_rank

    def get_future(self) -> Future[list[Tensor]]:
        if self._future is None and not _work.has_completer():
            # At shutdown no other thread would complete a future, and Future.then fails for want of imports.
            self.wait()
            self._future = Future(devices=self._devices())
            self._future.set_result(self._outputs)
        if self._future is None:
            ended: Future[None] = Future(devices=self._devices())
            self._unset.append(ended)
            # A future that set_exception has failed crashes DDP. One whose callback has raised does not.
            self._future = ended.then(functools.partial(_outcome, self._parts, self._outputs))
            for part in self._parts:
                part._subscribe()
            _after(self._parts, functools.partial(_set, self._unset))
            if _work.on_completer():
                # A callback that waited for the future would block the thread that is to complete it.
                for part in self._parts:
                    part._await(float("inf"))
            elif torch._C._current_graph_task_id() != -1:
                # DDP is about to wait for the future, where Ctrl-C is ignored. This wait comes first.
                torch.autograd.Variable._execution_engine.queue_callback(self.synchronize)
        return self._future

    def _devices(self) -> list[int | str | torch.device]:
        """A future that knows its device makes its waiters' streams wait for the kernels that its callbacks launch."""
        return list({tensor.device for tensor in self._outputs if tensor.is_cuda})


def _set(unset: list[Future[None]]) -> None:
    try:
        ended = unset.pop()
    except IndexError:
        return
    ended.set_result(None)


def _outcome(parts: Sequence[_work.Work], outputs: list[Tensor], _: object) -> list[Tensor]:
    for part in parts:
        part.wait()
    return outputs


def _after(parts: Sequence[_work.Work], then: Callable[[], None]) -> None:
    if parts:
        parts[0].add_done_callback(lambda _: _after(parts[1:], then))
    else:
        then()
