"""Tells the other ranks of an exception that has kept this rank out of a call."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ._library import Error

_Method = TypeVar("_Method", bound=Callable[..., Any])
_Causes = type[BaseException] | tuple[type[BaseException], ...]


def fails_all_ranks(method: _Method, causes: _Causes = BaseException) -> _Method:
    """Pass a method's exceptions to its object's `_refuse`, except an Error, which the library has dealt with.

    A wrapper also sees the TypeError for a missing or unknown argument, which the method itself cannot.
    """

    @functools.wraps(method)
    def wrapper(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return method(self, *args, **kwargs)
        except Error:
            raise
        except causes as error:
            self._refuse(error)
            raise

    return cast(_Method, wrapper)


def bad_argument_fails_all_ranks(method: _Method) -> _Method:
    """Like fails_all_ranks, for a receive. Other exceptions, such as KeyboardInterrupt, end only that receive."""
    return fails_all_ranks(method, (TypeError, ValueError))
