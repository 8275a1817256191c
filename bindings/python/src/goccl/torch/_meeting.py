"""Passes a unique id through PyTorch's store.

A store can outlive a group, as torchrun's does over restarts, so a fixed key might
hold an old id. Instead each rank draws a new ticket, and rank 0 answers tickets.
"""

import contextlib
import os
import threading
import time
from collections.abc import Iterator

from torch._C._distributed_c10d import Store

from .. import _comm
from .._handle import Handle, Params
from .._library import Error
from .._spec import Code

_CONNECT_TIMEOUT = "GOCCL_CONNECT_TIMEOUT"


def _pauses() -> Iterator[float]:
    pause = 0.001
    while True:
        yield pause
        pause = min(1.25 * pause, 0.2)


def _answer(store: Store, unique_id: bytes, stop: threading.Event) -> None:
    answered = store.add("answered", 0)
    for pause in _pauses():
        for ticket in range(answered + 1, store.add("tickets", 0) + 1):
            store.set(f"id/{ticket}", unique_id.hex())
            answered = store.add("answered", 1)
        if stop.wait(pause):
            return


def _ask(store: Store, seconds: float) -> bytes:
    key, deadline = f"id/{store.add('tickets', 1)}", time.monotonic() + seconds
    for pause in _pauses():  # a blocking get would not heed Ctrl-C
        if store.check([key]):
            break
        if time.monotonic() > deadline:
            raise Error(f"goccl: init: rank 0 did not come within {seconds:g}s, the group's timeout", Code.TIMEOUT, [0])
        time.sleep(pause)
    unique_id = bytes.fromhex(store.get(key).decode())
    with contextlib.suppress(RuntimeError):  # not every store can
        store.delete_key(key)
    return unique_id


def meet(store: Store, rank: int, size: int, seconds: float, params: Params) -> Handle:
    """Join a group's ranks. A collective must follow before any of them meets at this store again."""
    if seconds > 0 and not os.environ.get(_CONNECT_TIMEOUT):
        params = {_CONNECT_TIMEOUT: f"{max(1, round(1000 * seconds))}ms", **params}
    if size == 1:
        return _comm.init_all(1, params=params)[0]._handle
    if rank != 0:
        return _comm.init_rank(size, _ask(store, seconds or float("inf")), rank, params=params)._handle
    unique_id, stop = _comm.new_unique_id(params=params), threading.Event()
    clerk = threading.Thread(target=_answer, args=(store, unique_id, stop), name="goccl meeting", daemon=True)
    clerk.start()
    try:
        return _comm.init_rank(size, unique_id, 0, params=params)._handle
    finally:
        stop.set()
        clerk.join()
