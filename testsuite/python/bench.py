"""Compares the backend with Gloo. Run it under torchrun, or by `make bench-torch`.

Both backends have a group in the same processes, with default settings, and take turns.
A ratio above 1 means that goccl is faster. The targets are for 2 ranks.
"""

import argparse
import statistics
from collections.abc import Callable

import bench_calls as calls
import bench_models as models
import torch
import torch.distributed as dist
from bench_timing import HEADER, Timer, compare, lines, size_name

# These are the seconds that a batch lasts, for single calls, for small steps and for large steps.
CALLS, SMALL_STEPS, LARGE_STEPS = 0.05, 0.25, 1.0


def maximum(values: list[float]) -> list[float]:
    tensor = torch.tensor(values)
    dist.all_reduce(tensor, dist.ReduceOp.MAX)
    return tensor.tolist()


def show(line: str) -> None:
    if dist.get_rank() == 0:
        print(line, flush=True)


def gloo_has(timer: Timer) -> bool:
    try:
        timer()
    except RuntimeError as error:
        if "does not support" not in str(error):
            raise
        return False
    return True


class Table:
    """Each public method measures and prints some rows."""

    def __init__(self, rounds: int) -> None:
        self._rounds = rounds
        self._groups = {"goccl": dist.new_group(), "gloo": dist.new_group(backend="gloo")}

    def _on_both(self, make: Callable[..., Timer], *arguments: object) -> dict[str, Timer]:
        timers = {name: make(group, *arguments) for name, group in self._groups.items()}
        for name, timer in timers.items():
            self._check_group(name, timer)
        return timers

    def _check_group(self, name: str, timer: Timer) -> None:
        """Only goccl's timer may use goccl's group."""
        before = self._groups["goccl"]._get_sequence_number_for_group()
        if name == "goccl" or gloo_has(timer):
            timer()
        has_used = self._groups["goccl"]._get_sequence_number_for_group() > before
        if dist.get_rank() < 2 and has_used != (name == "goccl"):
            raise AssertionError(f"the timer of {name} has used the wrong group")

    def _row(self, name: str, timers: dict[str, Timer], batch: float, target: float | None = None) -> dict[str, float]:
        seconds = compare(timers, maximum, self._rounds, batch)
        show(lines(name, seconds, target))
        return seconds

    def async_op(self) -> None:
        for nbytes in (8, 1 << 10):
            timers = self._on_both(calls.async_all_reduce, nbytes)
            self._row(f"all_reduce with async_op and wait, {size_name(nbytes)}", timers, CALLS, target=15)

    def functional(self) -> None:
        for nbytes in (8, 1 << 10):
            timers = self._on_both(calls.functional_all_reduce, nbytes)
            self._row(f"functional all_reduce, {size_name(nbytes)}", timers, CALLS, target=15)

    def send_recv(self) -> None:
        for nbytes in (8, 1 << 10, 8 << 10, 64 << 10):
            timers = self._on_both(calls.round_trip, nbytes)
            self._row(f"send and recv round trip, {size_name(nbytes)}", timers, CALLS, target=10)

    def decode(self) -> None:
        self._row("TP decoding, functional collectives", self._on_both(models.functional_decoding), SMALL_STEPS, target=6)

    def decode_compiled(self) -> None:
        timers = {name: models.functional_decoding(group, compiled=True) for name, group in self._groups.items()}
        self._row("TP decoding, torch.compile", timers, SMALL_STEPS, target=10)

    def decode_dtensor(self) -> None:
        self._row("TP decoding, DTensor", self._on_both(models.dtensor_decoding), SMALL_STEPS, target=3)

    def small_ddp(self) -> None:
        self._row("DDP, 2 transformer layers of width 64", self._on_both(models.small_ddp), SMALL_STEPS, target=1.6)

    def pipeline(self) -> None:
        self._row(f"1F1B pipeline, {models.MICROBATCHES} microbatches", self._on_both(models.pipeline), SMALL_STEPS, target=1.2)

    def new_group(self) -> None:
        self._row("new_group and a first barrier", {name: calls.new_group(name) for name in self._groups}, CALLS, target=1)

    def lists(self) -> None:
        """goccl's own call on a single tensor shows what the list costs."""
        for make in (calls.all_gather, calls.reduce_scatter, calls.all_to_all):
            for nbytes in (1 << 10, 8 << 20):
                timers = self._on_both(make, nbytes)
                if not gloo_has(timers["gloo"]):
                    del timers["gloo"]
                timers["single tensor"] = make(self._groups["goccl"], nbytes, single=True)
                self._row(f"{make.__name__}, list of {size_name(nbytes)} tensors", timers, CALLS)

    def allreduce(self) -> None:
        ratios = []
        for nbytes in (8 << shift for shift in range(25)):
            seconds = self._row(f"blocking all_reduce, {size_name(nbytes)}", self._on_both(calls.all_reduce, nbytes), CALLS)
            ratios.append(seconds["gloo"] / seconds["goccl"])
        show(f"blocking all_reduce: geometric mean {statistics.geometric_mean(ratios):.1f}, least {min(ratios):.1f}")

    def ddp(self) -> None:
        timers = self._on_both(models.large_ddp)
        timers["average_hook"] = models.large_ddp(self._groups["goccl"], hooked=True)
        timers["no all-reduce"] = models.large_ddp_without_all_reduce(self._groups["gloo"])
        self._row("DDP, 10.4M parameters, batch 16", timers, LARGE_STEPS)

    def fsdp(self) -> None:
        self._row("FSDP2, 10.4M parameters, batch 16", self._on_both(models.large_fsdp), LARGE_STEPS)


ROWS = [name for name in vars(Table) if not name.startswith("_")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    torch.set_num_threads(1)
    dist.init_process_group("goccl")
    table = Table(args.rounds)
    show(f"PyTorch {torch.__version__}, float32, {dist.get_world_size()} ranks\n{HEADER}")
    for name in args.only:
        getattr(table, name)()
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
