"""Shares out the samples of an epoch among whichever ranks are alive."""

import copy
import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from torch.utils.data import DataLoader, DistributedSampler


class Progress:
    """The position of the job in its data. It is the same on all ranks.

    Each step takes the next batch_size samples for each member, and deals them out as DistributedSampler does.
    """

    def __init__(self, loader: DataLoader[Any], step: int) -> None:
        self._sampler = _sampler_of(loader)
        assert loader.batch_size is not None
        self._batch_size = loader.batch_size
        self._drops_short_batches = loader.drop_last
        self._order: list[int] = []
        self._epoch_of_order = -1
        self.step = step
        """The number of steps that have begun."""
        self.epoch, steps_in_epoch = divmod(step, max(1, len(loader)))
        self._position = steps_in_epoch * self._batch_size * self._sampler.num_replicas
        # These samples were lost with a rank. They come before the rest of the epoch.
        self._lost: list[int] = []
        self.unreduced: dict[int, list[int]] = {}
        """The samples of each member whose gradients have not been all-reduced yet."""
        # DataLoader refuses a new sampler, and the program's own loader must stay as it is.
        self._batches: list[list[int]] = []
        self._loader = copy.copy(loader)
        vars(self._loader).update(batch_sampler=self._batches, _iterator=None)

    def state_dict(self, reduced: Collection[int] = ()) -> dict[str, Any]:
        """A checkpoint has no gradients, so the unreduced samples count as lost, but for those of the `reduced` members."""
        pending = [sample for member in sorted(self.unreduced.keys() - reduced) for sample in self.unreduced[member]]
        return {"step": self.step, "epoch": self.epoch, "position": self._position, "lost": self._lost + pending}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.step = state["step"]
        self.epoch = state["epoch"]
        self._position = state["position"]
        self._lost = list(state["lost"])

    def has_step(self, size: int) -> bool:
        """Report whether the epoch has another step for so many members."""
        return self._usable(len(self._lost) + len(self._sampler_order()) - self._position, size) > 0

    def next_epoch(self) -> None:
        self.epoch += 1
        self._position = 0
        self._lost = []

    def load_batches(self, rank: int, size: int) -> Iterator[Any]:
        """Return a dense rank's batches for the rest of the epoch. They hold until the members change."""
        samples = self._lost + self._sampler_order()[self._position :]
        del samples[self._usable(len(samples), size) :]
        per_step = size * self._batch_size
        if self._drops_short_batches:
            # The last batches are filled as DistributedSampler fills them, from the start of the epoch.
            samples += itertools.islice(itertools.cycle(self._sampler_order()), -len(samples) % per_step)
        self._batches.clear()
        for start in range(0, len(samples), per_step):
            # If the last step has fewer samples than ranks, a rank without one repeats another's.
            self._batches.append(samples[start + rank : start + per_step : size] or [samples[start]])
        return iter(self._loader)

    def begin_step(self, members: Sequence[int]) -> None:
        size = len(members)
        per_step = size * self._batch_size
        samples = self._lost[:per_step]
        del self._lost[:per_step]
        fresh = self._sampler_order()[self._position : self._position + per_step - len(samples)]
        self._position += len(fresh)
        samples += fresh
        del samples[self._usable(len(samples), size) :]
        for index, member in enumerate(members):
            self.unreduced.setdefault(member, []).extend(samples[index::size])
        self.step += 1

    def settle(self, reduced: Collection[int], alive: Collection[int]) -> None:
        """Count the samples of the `reduced` members as trained on, and put back the other samples of dead members."""
        for member in reduced:
            self.unreduced.pop(member, None)
        for member in sorted(self.unreduced.keys() - alive):
            self._lost += self.unreduced.pop(member)

    def _usable(self, count: int, size: int) -> int:
        """Return how many of the epoch's last `count` samples are left after both kinds of drop_last."""
        per_rank = count // size if self._sampler.drop_last else math.ceil(count / size)
        if self._drops_short_batches:
            per_rank -= per_rank % self._batch_size
        return min(count, per_rank * size)

    def _sampler_order(self) -> list[int]:
        """Return the epoch's samples in the order from which the sampler takes each rank's share."""
        if self._epoch_of_order != self.epoch:
            self._sampler.set_epoch(self.epoch)
            whole = DistributedSampler[int](self._sampler.dataset, 1, 0, self._sampler.shuffle, self._sampler.seed)
            whole.set_epoch(self.epoch)
            self._order = list(whole)
            self._epoch_of_order = self.epoch
        return self._order


def _sampler_of(loader: object) -> DistributedSampler[Any]:
    if not isinstance(loader, DataLoader):
        raise TypeError(f"goccl: Elastic needs a DataLoader, not a {type(loader).__name__}")
    sampler = loader.sampler
    if not isinstance(sampler, DistributedSampler) or type(sampler).__iter__ is not DistributedSampler.__iter__:
        raise TypeError(
            f"goccl: Elastic cannot share out the samples of a {type(sampler).__name__}: "
            "make the DataLoader with batch_size and sampler=DistributedSampler(dataset)"
        )
    if loader.batch_size is None or not loader.in_order:
        raise ValueError("goccl: Elastic needs a DataLoader that has a batch_size, and leaves in_order on")
    return sampler
