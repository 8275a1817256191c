"""Broadcasts the training state."""

import io
from array import array
from collections.abc import Iterator
from typing import Any

import torch

from .._comm import Comm

# A rank that does not need the state holds only this much of it.
_CHUNK_BYTES = 16 << 20


def send(comm: Comm, state: object) -> None:
    stream = io.BytesIO()
    torch.save(state, stream)
    data = stream.getbuffer()
    comm.broadcast(array("q", [len(data)]), root=comm.rank)
    for start in range(0, len(data), _CHUNK_BYTES):
        comm.broadcast(data[start : start + _CHUNK_BYTES], root=comm.rank)


def receive(comm: Comm, root: int) -> Any:
    """Return what the root sends. As in PyTorch's object collectives, it is unpickled, so the root is trusted."""
    stream = io.BytesIO()
    for chunk in _chunks(comm, root):
        stream.write(chunk)
    stream.seek(0)
    return torch.load(stream, weights_only=False)


def discard(comm: Comm, root: int) -> None:
    for _ in _chunks(comm, root):
        pass


def _chunks(comm: Comm, root: int) -> Iterator[memoryview]:
    """Each chunk is valid until the next is asked for."""
    header = array("q", [0])
    comm.broadcast(header, root=root)
    length = header[0]
    buffer = memoryview(bytearray(min(length, _CHUNK_BYTES)))
    for start in range(0, length, _CHUNK_BYTES):
        chunk = buffer[: length - start]
        comm.broadcast(chunk, root=root)
        yield chunk
