"""Runs a test's body on real processes.

They are forked, since importing torch takes seconds. So pytest's own process must never load the library.
"""

import faulthandler
import functools
import multiprocessing
import os
import secrets
import signal
import sys
import tempfile
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch import nn

import goccl

TIMEOUT = 120
CAN_MOVE_BUCKETS = hasattr(torch.UntypedStorage, "_swap_data_ptr_")

torch.set_num_threads(1)


def run(size, body, *, env=None, killed=()):
    """Call body(rank, folder) on each rank. Those in `killed` must die of SIGKILL, and the others succeed."""
    assert goccl._library.load.cache_info().currsize == 0

    def main(rank):
        os.environ.update(GOCCL_RANK=str(rank), GOCCL_SIZE=str(size), GOCCL_JOB_ID=job, **(env or {}))
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell may have it ignored
        faulthandler.enable(sys.__stderr__)
        faulthandler.dump_traceback_later(TIMEOUT - 5, file=sys.__stderr__)
        body(rank, folder)

    job, deadline = secrets.token_hex(), time.monotonic() + TIMEOUT
    with tempfile.TemporaryDirectory() as folder:
        processes = [multiprocessing.get_context("fork").Process(target=main, args=(rank,)) for rank in range(size)]
        try:
            for process in processes:
                process.start()
            for process in processes:
                process.join(max(0, deadline - time.monotonic()))
            statuses = [process.exitcode for process in processes]
        finally:
            for process in processes:
                process.kill()
                process.join()
    assert statuses == [-signal.SIGKILL if rank in killed else 0 for rank in range(size)]


def _as_test(sizes, main, **kwargs):
    def decorate(body):
        @pytest.mark.parametrize("size", sizes)
        def test(size):
            run(size, functools.partial(main, body, size), **kwargs)

        test.body = body  # for cuda_cases.py
        return test

    return decorate


def on_comms(*sizes, **kwargs):
    """Make a test of body(comm)."""

    def main(body, size, rank, folder):
        with goccl.init() as comm:
            body(comm)

    return _as_test(sizes, main, **kwargs)


def join(rank, size, folder, timeout=60, **kwargs):
    dist.init_process_group("goccl", f"file://{folder}/store", timedelta(seconds=timeout), size, rank, **kwargs)


def on_groups(*sizes, **kwargs):
    """Make a test of body(rank, size), which runs with a default process group. $SHARED is a folder for its files."""

    def main(body, size, rank, folder):
        os.environ["SHARED"] = folder
        join(rank, size, folder)
        body(rank, size)
        dist.destroy_process_group()

    return _as_test(sizes, main, **kwargs)


def meet(name, rank, size):
    """A barrier by files, for ranks whose group is of no use."""
    open(f"{os.environ['SHARED']}/{name}-{rank}", "w").close()
    while not all(os.path.exists(f"{os.environ['SHARED']}/{name}-{other}") for other in range(size)):
        time.sleep(0.01)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def signal_soon(handler):
    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)


def mlp():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(12, 24), torch.nn.ReLU(), torch.nn.Linear(24, 12))


def wide():
    """Its buckets are large enough to be moved to shared memory."""
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(12, 600), nn.Tanh(), nn.Linear(600, 600), nn.Tanh(), nn.Linear(600, 600))


def is_shared(tensor):
    with open("/proc/self/maps") as maps:
        spans = [line.split()[0].split("-") for line in maps if "memfd:goccl" in line]
    return any(int(start, 16) <= tensor.data_ptr() < int(end, 16) for start, end in spans)


def batch(step, *ranks):
    return torch.cat([torch.randn(4, 12, generator=torch.Generator().manual_seed(100 * step + rank)) for rank in ranks])


def train(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for inputs in batches:
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()
    return model


def assert_same_weights(model, reference, **tolerance):
    for got, want in zip(model.parameters(), reference.parameters(), strict=True):
        torch.testing.assert_close(got.full_tensor() if hasattr(got, "full_tensor") else got, want, **tolerance)
