"""Compares the backend with Gloo and NCCL, on ranks that share one GPU. Run it under torchrun.

It measures as bench.py does, and each time includes torch.cuda.synchronize. NCCL comes last and
takes turns with goccl in a table of its own, so that its failure loses no other figure.
"""

import argparse
import os
import statistics
import threading
import time
import traceback
from typing import NoReturn

import torch
import torch.distributed as dist
from bench import maximum, show
from bench_calls import all_reduce
from bench_models import large_ddp, large_ddp_without_all_reduce
from bench_timing import compare

import goccl.torch  # noqa: F401 (it registers the backend)


class Comparison:
    """Prints tables of goccl beside one other backend, and keeps their ratios."""

    def __init__(self, device: str, largest: int) -> None:
        self._device = device
        self._sizes = [1 << shift for shift in range(20, 40, 2) if 1 << shift <= largest]
        self._ratios: dict[str, list[float]] = {"gloo": [], "nccl": []}

    def table(self, ours: dist.ProcessGroup, name: str, other: dist.ProcessGroup, rounds: int) -> None:
        show(f"float32 all_reduce on {ours.size()} ranks, all on {self._device}")
        show(f"{'MiB':>6} {'goccl us':>10} {'GB/s':>7} {name + ' us':>11} {'ratio':>7}")
        for nbytes in self._sizes:
            timers = {"goccl": all_reduce(ours, nbytes, self._device), name: all_reduce(other, nbytes, self._device)}
            t = compare(timers, maximum, rounds, 0.03, fewest=1)
            ratio = t[name] / t["goccl"]
            self._ratios[name].append(ratio)
            show(f"{nbytes >> 20:6} {1e6 * t['goccl']:10.0f} {nbytes / t['goccl'] / 1e9:7.1f} {1e6 * t[name]:11.0f} {ratio:7.1f}")

    def summary(self) -> str:
        def mean(name: str, ratios: list[float]) -> str:
            if not ratios:
                return f"no figure for {name}"
            return f"{statistics.geometric_mean(ratios):.1f} x {name} (1 to {self._sizes[len(ratios) - 1] >> 20} MiB)"

        return "geometric mean: " + ", ".join(mean(name, ratios) for name, ratios in self._ratios.items())


def show_ddp(groups: dict[str, dist.ProcessGroup], device: str) -> None:
    timers = {name: large_ddp(group, device) for name, group in groups.items()}
    timers["free"] = large_ddp_without_all_reduce(groups["gloo"], device)
    t = compare(timers, maximum, rounds=3, batch=0.15)
    show("DDP, 10.4M parameters, batch 16; free skips the all-reduce")
    for name, seconds in t.items():
        show(f"{name:>6} {1 / seconds:6.1f} steps/s {t['gloo'] / seconds:5.2f} x gloo")


def let_nccl_share_a_gpu() -> str:
    """Set NCCL's variables, and say how its ranks will meet."""
    version = torch.cuda.nccl.version()
    name = "NCCL " + ".".join(map(str, version))
    os.environ.update(NCCL_SOCKET_IFNAME="=lo", NCCL_IB_DISABLE="1", TORCH_NCCL_ASYNC_ERROR_HANDLING="0")
    if version >= (2, 30):
        os.environ["NCCL_MULTI_RANK_GPU_ENABLE"] = "1"
        return f"{name}, with NCCL_MULTI_RANK_GPU_ENABLE=1"
    os.environ["NCCL_HOSTID"] = f"rank{dist.get_rank()}"
    return f"{name}, with an NCCL_HOSTID for each rank, so over loopback sockets"


def compare_with_nccl(comparison: Comparison, ours: dist.ProcessGroup, seconds: float) -> NoReturn:
    """End the process without any cleanup, in which NCCL might hang."""

    def end(note: str = "") -> NoReturn:
        show(note + comparison.summary())
        os._exit(0)

    threading.Timer(seconds, end, [f"NCCL was stopped after {seconds:.0f} s\n"]).start()
    try:
        show(let_nccl_share_a_gpu())
        comparison.table(ours, "nccl", dist.new_group(backend="nccl"), rounds=3)
        dist.barrier()
    except Exception:
        end(f"the comparison with NCCL has ended early:\n{traceback.format_exc()}")
    end()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--largest", type=int, default=1 << 30, help="bytes")
    parser.add_argument("--seconds", type=float, default=38, help="when NCCL is stopped, unless it has had less than 12")
    args = parser.parse_args()
    deadline = time.monotonic() + args.seconds
    torch.set_num_threads(1)
    if args.device != "cpu":
        torch.cuda.set_device(args.device)
    dist.init_process_group("goccl")
    groups = {"goccl": dist.new_group(), "gloo": dist.new_group(backend="gloo")}
    comparison = Comparison(args.device, args.largest)
    comparison.table(groups["goccl"], "gloo", groups["gloo"], rounds=5)
    show_ddp(groups, args.device)
    if args.device != "cpu" and dist.is_nccl_available():
        compare_with_nccl(comparison, groups["goccl"], max(12, deadline - time.monotonic()))
    dist.destroy_process_group()
    if os.environ["RANK"] == "0":
        print(comparison.summary())


if __name__ == "__main__":
    main()
