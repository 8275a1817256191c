"""The extension's lock behaves as its reference, threading.RLock, does."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from ranks import on_comms, signal_soon

from goccl import _native

KINDS = (threading.RLock, _native.Lock)


@on_comms(1)
def test_threads_exclude_each_other(_):
    def count(lock, total):
        for _ in range(200):
            with lock:
                before = total[0]
                with lock:
                    time.sleep(0)
                time.sleep(0)
                total[0] = before + 1

    for kind in KINDS:
        lock, total = kind(), [0]
        with ThreadPoolExecutor(4) as pool:
            for counter in [pool.submit(count, lock, total) for _ in range(4)]:
                counter.result()
        assert total == [800]
        with pytest.raises(RuntimeError):
            lock.__exit__(None, None, None)


@on_comms(1)
def test_a_waiter_runs_signal_handlers(_):
    for kind in KINDS:
        lock, may_release = kind(), threading.Event()
        with ThreadPoolExecutor(1) as pool:
            pool.submit(lock.__enter__).result()
            pool.submit(may_release.wait)
            pool.submit(lock.__exit__, None, None, None)
            signal_soon(signal.default_int_handler)
            with pytest.raises(KeyboardInterrupt):
                lock.__enter__()
            signal_soon(lambda *_, event=may_release: event.set())
            with lock:
                assert may_release.is_set()


@on_comms(1)
def test_a_thread_that_keeps_calling_lets_another_in(comm):
    has_begun, has_passed = threading.Event(), threading.Event()

    def keep_calling():
        while not has_passed.is_set():
            comm.barrier()
            has_begun.set()

    with ThreadPoolExecutor(1) as pool:
        caller = pool.submit(keep_calling)
        has_begun.wait()
        for _ in range(20):
            comm.barrier()
        assert not caller.done()
        has_passed.set()
        caller.result()
