"""Times several implementations of one operation in turns, and formats the result.

A batch's time is the mean of its calls on the slowest rank, and a figure is the median of the batches.
"""

import statistics
import time
from collections.abc import Callable

# A timer does the operation once, and returns the seconds that it took.
Timer = Callable[[], float]
# A maximum is an all-reduce: it returns the largest value that any rank has in each place.
Maximum = Callable[[list[float]], list[float]]

HEADER = f"{'':44} {'goccl us':>10} {'other us':>10}  {'other':13} {'ratio':>7} {'target':>6}"


def compare(timers: dict[str, Timer], maximum: Maximum, rounds: int, batch: float, fewest: int = 2) -> dict[str, float]:
    """Return the seconds of each timer's call. A batch lasts about `batch` seconds, and has at least `fewest` calls."""
    elapsed: dict[str, float] = {}  # It is for one call, with the part that is not timed.

    def mean(name: str, calls: int) -> float:
        maximum([0.0])  # This is a barrier.
        began = time.perf_counter()
        timed = sum(timers[name]() for _ in range(calls))
        slowest, elapsed[name] = maximum([timed / calls, (time.perf_counter() - began) / calls])
        return slowest

    times: dict[str, list[float]] = {name: [] for name in timers}
    for name in timers:
        mean(name, fewest + 1)
    for _ in range(rounds):
        for name in timers:
            times[name].append(mean(name, max(fewest, int(batch / elapsed[name]))))
    return {name: statistics.median(batches) for name, batches in times.items()}


def lines(name: str, seconds: dict[str, float], target: float | None = None) -> str:
    """Return a line of the table for each time besides goccl's. The target is the ratio that goccl should reach."""
    ours = seconds["goccl"]
    digits = 2 if ours < 1e-5 else 0

    def line(other: str) -> str:
        ratio = seconds[other] / ours
        text = f"{name:44} {1e6 * ours:10.{digits}f} {1e6 * seconds[other]:10.{digits}f}  {other:13} {ratio:7.2f}"
        if target is None:
            return text
        return f"{text} {target:6g}{'  missed' if ratio < target else ''}"

    return "\n".join(line(other) for other in seconds if other != "goccl")


def size_name(nbytes: int) -> str:
    for unit, shift in (("MiB", 20), ("KiB", 10)):
        if nbytes % (1 << shift) == 0:
            return f"{nbytes >> shift} {unit}"
    return f"{nbytes} B"
