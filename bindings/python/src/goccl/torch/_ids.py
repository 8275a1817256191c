"""Makes the unique id of a group, and encrypts it for the store."""

import ctypes

from .._handle import Params, c_id, c_params
from .._library import check, load
from .._signatures import UniqueId

# These are the types of python.h.
_Key = ctypes.c_ubyte * 32
_SealedId = ctypes.c_ubyte * (32 + ctypes.sizeof(UniqueId) + 16)


def new_local_id(params: Params) -> bytes:
    """Serve a rendezvous that only this host can reach."""
    unique_id = UniqueId()
    check(load().pythonNewLocalId(ctypes.byref(unique_id), c_params(params)))
    return bytes(unique_id)


def expose(local_id: bytes, params: Params) -> bytes:
    """Open that rendezvous to other hosts, and return the id for them."""
    unique_id = c_id(local_id)
    check(load().pythonExposeId(ctypes.byref(unique_id), c_params(params)))
    return bytes(unique_id)


def new_key_pair() -> tuple[bytes, bytes]:
    """Return a private key and its public key."""
    private, public = _Key(), _Key()
    check(load().pythonNewKeyPair(private, public))
    return bytes(private), bytes(public)


def seal(unique_id: bytes, public_key: bytes) -> bytes:
    sealed = _SealedId()
    check(load().pythonSealId(sealed, ctypes.byref(c_id(unique_id)), _Key.from_buffer_copy(public_key)))
    return bytes(sealed)


def unseal(sealed: bytes, private_key: bytes) -> bytes:
    unique_id = UniqueId()
    check(load().pythonUnsealId(ctypes.byref(unique_id), _SealedId.from_buffer_copy(sealed), _Key.from_buffer_copy(private_key)))
    return bytes(unique_id)
