"""Collective communication on NumPy arrays and other buffers.

Importing this loads no native code; the first init does. PyTorch finds the
backend "goccl" by itself, and `goccl.torch` has what goes beyond Gloo.
"""

from ._buffers import View, view
from ._comm import Comm, init, init_all, init_rank, new_unique_id
from ._library import Envelope, Error
from ._operations import Group
from ._spec import VERSION as __version__
from ._spec import Code, Op, Type
from ._work import Work

__all__ = [
    "Code",
    "Comm",
    "Envelope",
    "Error",
    "Group",
    "Op",
    "Type",
    "View",
    "Work",
    "__version__",
    "init",
    "init_all",
    "init_rank",
    "new_unique_id",
    "view",
]
