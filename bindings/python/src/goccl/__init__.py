"""Collective communication on NumPy arrays and other buffers.

    with goccl.init() as comm:
        comm.all_reduce(array, op=goccl.Op.SUM)

`init` joins the job that a launcher such as `goccl run` started, and `Comm` has the calls.
For PyTorch, see `goccl.torch`. The public names are those in `__all__` and their members
without an underscore. The constructors of Comm, Group and Work are private.

Parameters: each init reads the GOCCL_ variables of the environment. Its `params`, such as
{"GOCCL_ALGO": "Ring"}, override them.

Forks: importing goccl starts no thread, so ranks may be forked until the first init or
`new_unique_id`. A child that is forked later gets Code.INVALID_USAGE from every call, and
shares the parent's `Comm.alloc` memory. It also holds the parent's sockets open. If the parent
dies, other hosts notice only when the child ends or the node timeout passes.

Exit: a process may exit with communicators open and calls in progress. Communicators stay
usable in `atexit` handlers, `weakref.finalize` and `__del__`. goccl's background thread ends
after the last `atexit` handler; from then on, a Work's callbacks run only when it is waited for.
"""

from ._buffers import View, view
from ._comm import Comm, init, init_all, init_rank, new_unique_id
from ._library import Error
from ._messages import Status
from ._native import Envelope
from ._operations import Group
from ._signatures import NO_PEER
from ._spec import VERSION as __version__
from ._spec import Code, Op, Type
from ._work import Work

__all__ = [
    "NO_PEER",
    "Code",
    "Comm",
    "Envelope",
    "Error",
    "Group",
    "Op",
    "Status",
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
