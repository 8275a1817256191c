"""Compares the NumPy API with mpi4py. Run it under mpiexec, or by `make bench-numpy`.

Both libraries run in the same processes, with default settings, and take turns. A ratio above 1 means
that goccl is faster. Small calls are timed in bursts, since a barrier's skew would be as long as one call.
The input is rewritten before each burst and the output is checked after it, outside the timed region.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from bench_timing import HEADER, Timer, compare, lines, size_name
from mpi4py import MPI

import goccl

SIZES = (8, 1000, 50_000, 3_000_000)
WORLD = MPI.COMM_WORLD


@dataclass
class Case:
    """One operation in both libraries. It reads `src`, which holds the rank plus 1, and leaves `want` in `dst`."""

    ours: Callable[[], object]
    theirs: Callable[[], object]
    src: np.ndarray
    dst: np.ndarray
    want: float | np.ndarray


def burst_length(count: int) -> int:
    return 50 if count <= 1000 else 1


def sum_of_ranks(comm: goccl.Comm) -> float:
    return comm.size * (comm.size + 1) / 2


def all_reduce(comm: goccl.Comm, count: int) -> Case:
    src, dst = np.empty(count), np.empty(count)
    return Case(lambda: comm.all_reduce(dst, src), lambda: WORLD.Allreduce(src, dst), src, dst, sum_of_ranks(comm))


def all_reduce_in_place(comm: goccl.Comm, count: int) -> Case:
    data = np.empty(count)
    # Each call after the first multiplies the sum by the number of ranks.
    want = sum_of_ranks(comm) * comm.size ** (burst_length(count) - 1)
    return Case(lambda: comm.all_reduce(data), lambda: WORLD.Allreduce(MPI.IN_PLACE, data), data, data, want)


def started_all_reduce(comm: goccl.Comm, count: int) -> Case:
    src, dst = np.empty(count), np.empty(count)
    return Case(
        lambda: comm.start(lambda g: g.all_reduce(dst, src)).wait(),
        lambda: WORLD.Iallreduce(src, dst).Wait(),
        src,
        dst,
        sum_of_ranks(comm),
    )


def broadcast(comm: goccl.Comm, count: int) -> Case:
    data = np.empty(count)
    return Case(lambda: comm.broadcast(data, root=0), lambda: WORLD.Bcast(data, root=0), data, data, 1)


def all_gather(comm: goccl.Comm, count: int) -> Case:
    src, dst = np.empty(count), np.empty((comm.size, count))
    want = np.arange(1, comm.size + 1).reshape(-1, 1)
    return Case(lambda: comm.all_gather(dst, src), lambda: WORLD.Allgather(src, dst), src, dst, want)


def ping_pong(comm: goccl.Comm, count: int) -> Case:
    """Rank 0 sends a message to rank 1, which sends it back. Other ranks do nothing."""
    src, dst = np.empty(count), np.empty(count)
    rank = comm.rank

    def round_trip(send: Callable[[np.ndarray, int], object], recv: Callable[[np.ndarray, int], object]) -> None:
        if rank == 0:
            send(src, 1)
            recv(dst, 1)
        elif rank == 1:
            recv(dst, 0)
            send(dst, 0)

    want = 1 if rank < 2 else 0
    return Case(lambda: round_trip(comm.send, comm.recv), lambda: round_trip(WORLD.Send, WORLD.Recv), src, dst, want)


def send_recv(comm: goccl.Comm, count: int) -> Case:
    src, dst = np.empty(count), np.empty(count)
    left, right = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    return Case(
        lambda: comm.send_recv(dst, src, dest=right, source=left),
        lambda: WORLD.Sendrecv(src, right, recvbuf=dst, source=left),
        src,
        dst,
        left + 1,
    )


def barrier(comm: goccl.Comm, count: int) -> Case:
    nothing = np.empty(count)
    return Case(comm.barrier, WORLD.Barrier, nothing, nothing, 0)


ROWS = {
    make.__name__: make
    for make in (all_reduce, all_reduce_in_place, started_all_reduce, broadcast, all_gather, ping_pong, send_recv, barrier)
}


def timer_of(case: Case, call: Callable[[], object], own_barrier: Callable[[], object]) -> Timer:
    calls = burst_length(case.src.size)

    def timer() -> float:
        case.dst.fill(0)
        case.src.fill(WORLD.rank + 1)
        own_barrier()
        began = time.perf_counter()
        for _ in range(calls):
            call()
        took = time.perf_counter() - began
        if not np.allclose(case.dst, case.want, rtol=1e-12):
            raise AssertionError(f"the result is {case.dst}, and should be {case.want}")
        return took / calls

    return timer


def maximum(values: list[float]) -> list[float]:
    array = np.array(values)
    WORLD.Allreduce(MPI.IN_PLACE, array, MPI.MAX)
    return array.tolist()


def show(line: str) -> None:
    if WORLD.rank == 0:
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(ROWS), default=list(ROWS))
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    vendor, version = MPI.get_vendor()
    with goccl.init() as comm:
        show(f"mpi4py on {vendor} {'.'.join(map(str, version))}, float64, {comm.size} ranks\n{HEADER}")
        for name in args.only:
            for nbytes in [0] if name == "barrier" else SIZES:
                case = ROWS[name](comm, nbytes // 8)
                timers = {"goccl": timer_of(case, case.ours, comm.barrier), "mpi4py": timer_of(case, case.theirs, WORLD.Barrier)}
                seconds = compare(timers, maximum, args.rounds, 0.03)
                show(lines(f"{name}, {size_name(nbytes)}" if nbytes else name, seconds, target=1 if nbytes <= 8 else None))


if __name__ == "__main__":
    main()
