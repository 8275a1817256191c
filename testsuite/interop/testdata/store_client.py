"""Makes every call of PyTorch's TCPStore client on the launcher's store, and on PyTorch's own server to compare."""

import os
import sys
import threading
from datetime import timedelta

import torch.distributed as dist

BRIEF = timedelta(milliseconds=50)


def outcome(call, *args, **options):
    """Return what the call returns, or the name of the error that it raises."""
    try:
        return call(*args, **options)
    except dist.DistError as error:
        return type(error).__name__


def soon(call, *args):
    """Make the call on another thread, after the caller has had time to start waiting."""
    threading.Timer(0.1, call, args).start()


def calls(store):
    """Yield the result of each call."""
    other = store.clone()
    store.set("a", "1")
    yield store.get("a"), other.get("a")
    yield store.add("a", 41), store.add("new", -3), store.get("new")
    yield store.check(["a", "new"]), store.check(["a", "absent"])
    yield store.compare_set("a", "0", "x"), store.compare_set("a", "42", "y")
    yield store.compare_set("absent", "e", "x"), store.compare_set("fresh", "", "z")
    store.append("a", "es")
    store.append("appended", "only")
    store.multi_set(["empty", "large"], [b"", bytes(range(256)) * 16384])
    yield store.multi_get(["a", "appended", "empty", "large"])
    yield store.delete_key("large"), store.delete_key("large"), store.num_keys()
    yield outcome(store.wait, ["a", "absent"], BRIEF), store.get("a")
    soon(other.multi_set, ["late", "later"], ["1", "2"])
    yield store.wait(["a", "late", "later"]), store.get("later")

    yield store.queue_len("q"), outcome(store.queue_pop, "q", block=False)
    store.queue_push("q", "first")
    store.queue_push("q", "second")
    yield store.queue_len("q"), store.check(["q"]), store.queue_pop("q"), store.queue_pop("q"), store.check(["q"])
    soon(other.queue_push, "q", "third")
    yield store.queue_pop("q")

    if hasattr(store, "list_keys"):
        yield sorted(store.list_keys())
    if hasattr(store, "barrier"):
        yield outcome(store.barrier, "alone", 2, BRIEF)
        soon(other.barrier, "both", 2)
        yield store.barrier("both", 2), store.get("both")


ours = list(calls(dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))))
theirs = list(calls(dist.TCPStore("127.0.0.1", 0, is_master=True)))
for i, (got, want) in enumerate(zip(ours, theirs, strict=True)):
    if got != want:
        sys.exit(f"result {i} is {got!r:.200}, but PyTorch's server gives {want!r:.200}")
print(f"{len(ours)} results agree")
