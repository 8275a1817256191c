"""The training loop that survives the loss of ranks, and takes their replacements in."""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol

from torch import Tensor, nn
from torch.utils.data import DataLoader

from .._comm import Comm
from .._library import Error
from .._spec import Code
from . import _default_group, _transfer
from ._connection import Connection
from ._job_store import reporting_a_lost_store
from ._membership import Membership, Poll, State, log
from ._progress import Progress
from ._replica import Replica

# A replacement gives up after so many invitations, since each failed one holds the survivors up.
_INVITATIONS = 5


class _Stateful(Protocol):
    def state_dict(self) -> Any: ...

    def load_state_dict(self, state: Any, /) -> object: ...


class Elastic:
    """Yields (step, batch) for all epochs, on whichever ranks are alive. docs/elastic.md is the introduction.

        model = DistributedDataParallel(module, init_sync=False)
        for step, batch in goccl.torch.Elastic(model, loader, optimizer, epochs=10):
            ...

    `loader` is a DataLoader with a DistributedSampler. `stateful` are the optimizer and any other objects with `state_dict`
    and `load_state_dict`. When the loop begins, all ranks get the model and those objects from rank 0, and a replacement
    gets them from a live rank. `step` is the first step, as counted in a run that has lost no rank.

    Between two steps, the default process group may be replaced by a dense one of the live ranks.
    """

    _membership: Membership
    _state: State

    def __init__(self, model: nn.Module, loader: DataLoader[Any], *stateful: _Stateful, epochs: int = 1, step: int = 0) -> None:
        for item in stateful:
            if not hasattr(item, "state_dict") or not hasattr(item, "load_state_dict"):
                raise TypeError(f"goccl: Elastic cannot copy a {type(item).__name__}: it needs state_dict and load_state_dict")
        if epochs < 0 or step < 0:
            raise ValueError(f"goccl: epochs is {epochs} and step is {step}, but neither may be negative")
        self._progress = Progress(loader, step)
        self._replica = Replica(model)
        self._stateful: list[_Stateful] = [self._replica.module, self._progress, *stateful]
        self._epochs = epochs
        self._attached: Connection | None = None  # The model's reducer uses this connection.
        self._is_late = False
        self._stops = False

    @property
    def epoch(self) -> int:
        """The epoch of the current step, from 0."""
        return self._progress.epoch

    @property
    def is_late(self) -> bool:
        """Whether this is a replacement that came after the last step. It has no trained model, and cannot communicate."""
        return self._is_late

    def stop(self) -> None:
        """End the loop on all ranks after this step. Unlike a `break`, it renumbers the ranks if one has died in the step."""
        self._stops = True

    def state_dict(self) -> dict[str, Any]:
        """Return the position in the data, for a checkpoint. A sample counts as done once its gradient is all-reduced."""
        return self._progress.state_dict(self._reduced_members())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resume at a position from `state_dict`, with any number of ranks. Call it before the loop."""
        self._progress.load_state_dict(state)

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        default = _default_group.unused_connection()
        self._membership = Membership(default)
        self._state = State.NONE if default.is_replacement else State.INITIAL
        if not default.is_replacement:
            with reporting_a_lost_store():
                self._membership.start()
        has_finished = False
        try:
            with reporting_a_lost_store():
                yield from self._steps()
            has_finished = True
        finally:
            self._replica.release()
            if self._state is State.CURRENT:
                self._membership.record_leaving(has_finished)

    def _steps(self) -> Iterator[tuple[int, Any]]:
        progress = self._progress
        batches: Iterator[Any] = iter(())
        loaded_for = None
        while self._reach_next_step():
            connection = self._membership.connection
            if loaded_for != (connection, progress.epoch):
                loaded_for = (connection, progress.epoch)
                batches = progress.load_batches(connection.rank, connection.size)
            batch = next(batches)
            step = progress.step
            progress.begin_step(self._membership.members)
            yield step, batch

    def _reach_next_step(self) -> bool:
        """Make all changes that are due between two steps, and report whether another step follows."""
        is_ready = False
        while not is_ready and not self._is_late:
            if self._state is State.NONE:
                self._obtain_state()
            else:
                is_ready = self._make_next_change()
        if self._is_late or self._stops:
            return False
        while self._progress.epoch < self._epochs and not self._progress.has_step(self._membership.connection.size):
            self._progress.next_epoch()
        return self._progress.epoch < self._epochs

    def _obtain_state(self) -> None:
        """Join the running job as a replacement, unless its training has ended. A death can show as almost any error here."""
        cause = None
        for _ in range(_INVITATIONS):
            invitation = self._membership.ask_to_join()
            if invitation is None:
                self._become_late()
                return
            try:
                self._membership.accept(invitation)
                while self._state is State.NONE:
                    self._make_next_change()
                return
            except Error as error:
                cause = error
        message = f"goccl: elastic: the replacement of rank {self._membership.rank} has failed to join {_INVITATIONS} times"
        raise Error(f"{message} [remote]", Code.REMOTE) from cause

    def _make_next_change(self) -> bool:
        """Poll the members, and make the most urgent change. All of them make the same. Return True if none was due."""
        membership = self._membership
        is_attached = self._attached is membership.connection
        failure = self._broadcast_from_rank_0() if is_attached else None
        reduced = self._reduced_members()
        may_admit = bool(reduced) or not self._progress.unreduced
        poll = membership.poll(self._state, reduced, may_admit=may_admit, stops=self._stops)
        self._stops = poll.stops
        self._replica.end_step()
        self._progress.settle(poll.reduced, alive=poll.states)
        if max(poll.states.values()) == State.NONE:
            raise Error("goccl: elastic: no rank with the training state is connected [rank-failed]", Code.RANK_FAILED)
        if membership.has_lost_a_member(poll):
            membership.shrink(poll)
        elif failure is not None:
            raise failure
        elif min(poll.states.values()) < State.CURRENT:
            self._transfer_state(poll)
        elif poll.requests and not self._progress.unreduced:  # A replacement could not make up for accumulated gradients.
            membership.admit(poll)
        elif not is_attached:
            _default_group.replace(membership.connection)
            self._replica.attach()
            self._attached = membership.connection
        else:
            return True
        return False

    def _reduced_members(self) -> list[int]:
        return [self._membership.members[rank] for rank in self._replica.reduced()]

    def _broadcast_from_rank_0(self) -> RuntimeError | None:
        """Return the error, if any. DDP drops its code, so only the next poll tells whether a death has caused it."""
        try:
            self._replica.broadcast()
        except RuntimeError as error:
            return error
        return None

    def _transfer_state(self, poll: Poll) -> None:
        """Copy the state of the first member with the best state. If that one dies, no rank's state changes."""
        comm = Comm(self._membership.connection.collectives)
        states = list(poll.states.values())
        root = states.index(max(states))
        try:
            if comm.rank == root:
                _transfer.send(comm, ([item.state_dict() for item in self._stateful], self._replica.gradients()))
            elif self._state is State.CURRENT:
                _transfer.discard(comm, root)
            else:
                self._load(*_transfer.receive(comm, root))
        except Error as error:
            if error.code is not Code.RANK_FAILED:
                raise
        else:
            self._state = State.CURRENT

    def _load(self, state_dicts: list[Any], gradients: list[Tensor | None]) -> None:
        for item, state_dict in zip(self._stateful, state_dicts, strict=True):
            item.load_state_dict(state_dict)
        self._replica.load_gradients(gradients)

    def _become_late(self) -> None:
        membership = self._membership
        self._is_late = True
        log.warning("goccl: elastic: the training ended before the replacement of rank %d could join it", membership.rank)
        # This process has an untrained model. It gets a rank after the survivors', so that it does not act as rank 0.
        old = membership.connection
        rank = len(membership.members)
        late = Connection(old.store, rank, rank + 1, old.timeout, old.params)
        late.is_replacement = True
        late.why_unconnected = "this replacement came after the training had ended: skip the call if Elastic.is_late is true"
        _default_group.replace(late)
