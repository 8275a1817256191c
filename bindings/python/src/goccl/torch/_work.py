"""PyTorch's Work and Future, over goccl's."""

import functools
from collections.abc import Callable, Sequence
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor
from torch.futures import Future

from .. import _work
from .._native import Envelope
from . import _patches
from ._eager import eager
from ._entry import profiler, span_in_profile
from ._gradients import continue_backward, in_backward
from ._options import seconds


@eager
class Work(dist.Work):
    """`work_of` makes one. An __init__ in Python would add a tenth to a small call."""

    parts: Sequence[_work.Work]
    outputs: list[Tensor]
    limit: float | None = None
    """The seconds that a wait may take, unless it has a timeout of its own."""
    source: Envelope | int | None = None
    """Only a receive has one."""
    _future: Future[list[Tensor]] | None = None

    def wait(self, timeout: timedelta | None = None) -> bool:
        limit = (seconds(timeout) if timeout else None) or self.limit
        for part in self.parts:
            if profiler._is_profiler_enabled and not part._ended:
                with span_in_profile("wait", []):
                    part.wait(limit)
            else:
                part.wait(limit)
        if self._future is not None:
            # Another thread may have seen the end first, and not yet have completed the future.
            _set(self._unset)
            self._future.wait()
        return True

    def synchronize(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        return all(part.done() for part in self.parts) and (self._future is None or self._future.done())

    def exception(self) -> Exception | None:
        return next((part._error for part in self.parts if part.done() and part._error), None)

    def is_success(self) -> bool:
        return self.exception() is None

    def result(self) -> list[Tensor]:
        self.wait()
        return self.outputs

    def _source_rank(self) -> int:
        if self.source is None:
            raise RuntimeError("goccl: only a receive has a source rank")
        self.wait()
        return self.source.rank if isinstance(self.source, Envelope) else self.source

    source_rank = _source_rank

    def get_future(self) -> Future[list[Tensor]]:
        if _patches.unwrapping.is_on:
            _patches.unwrapping.work = self
            return _patches.UNUSED_FUTURE
        if self._future is not None:
            return self._future
        self._unset: list[Future[None]] = []  # What completes _future, until a thread takes it.
        if not _work.has_completer():
            self.wait()  # At shutdown no other thread would complete a future, and Future.then fails for want of imports.
        if all(part.done() and part._error is None for part in self.parts):
            future: Future[list[Tensor]] = Future(devices=self._devices())
            future.set_result(self.outputs)
            self._future = future
        else:
            self._future = self._future_of_end()
        return self._future

    def _future_of_end(self) -> Future[list[Tensor]]:
        ended: Future[None] = Future(devices=self._devices())
        self._unset.append(ended)
        # A future that set_exception has failed crashes DDP. One whose callback has raised does not.
        future = ended.then(functools.partial(_outcome, self.parts, self.outputs))
        complete = functools.partial(_set, self._unset)
        _after_all(self.parts, functools.partial(continue_backward, complete) if in_backward() else complete)
        if _work.on_completer():
            # A callback that waited for the future would block the thread that is to complete it.
            for part in self.parts:
                part._await(float("inf"))
        elif torch._C._current_graph_task_id() != -1:
            # DDP is about to wait for the future, which would neither advance the calls nor heed Ctrl-C. This wait comes first.
            torch.autograd.Variable._execution_engine.queue_callback(self.synchronize)
        return future

    def _devices(self) -> list[int | str | torch.device]:
        """A future that knows its device makes its waiters' streams wait for the kernels that its callbacks launch."""
        return list({tensor.device for tensor in self.outputs if tensor.is_cuda})


def work_of(parts: Sequence[_work.Work], outputs: list[Tensor]) -> Work:
    work = Work()
    work.parts, work.outputs = parts, outputs
    return work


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


def _after_all(parts: Sequence[_work.Work], then: Callable[[], None]) -> None:
    """Call `then` at least once when all parts have ended. The program may be waiting for that, so their timeouts run."""
    left = list(parts)

    def count(_: object) -> None:
        left.pop()
        if not left:
            then()

    for part in parts:
        if not part._add_callback(count, is_waiting=True):
            count(part)
