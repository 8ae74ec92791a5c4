"""Changes the wheel's own classes in place, so that types stay real and other daemons are reached as before."""

import functools
import os
import sys
import warnings
from itertools import takewhile
from traceback import walk_stack
from types import ModuleType
from typing import Any, Callable, Iterable, List, Type

from .link import HELPER, CallError

ADDRESS = "<127.0.0.1:0>"  # of each daemon that gridgate stands for
_MARK = "_is_gridgate"


class Wheel:
    """One version of the bindings: its modules, and its exceptions by their use."""

    def __init__(self, htcondor: ModuleType, classad: ModuleType) -> None:
        self.htcondor: Any = htcondor
        self.classad: Any = classad
        general = self.htcondor.HTCondorException
        self.io_error: Type[Exception] = getattr(htcondor, "HTCondorIOError", general)
        self.locate_error: Type[Exception] = getattr(htcondor, "HTCondorLocateError", general)
        self.submit_error: Type[Exception] = getattr(htcondor, "HTCondorInternalError", general)
        self.parse_error: Type[Exception] = getattr(htcondor, "HTCondorValueError", general)
        self.value_error: Type[Exception] = getattr(htcondor, "HTCondorValueError", ValueError)

    def call(self, name: str, on_input: Any = None, **arguments: Any) -> Any:
        """`on_input` is the exception for a mistake of the caller's."""
        try:
            return HELPER.call(name, **arguments)
        except CallError as error:
            raise (on_input if error.is_input and on_input else self.io_error)(str(error)) from None

    def ads(self, texts: Iterable[str]) -> List[Any]:
        return list(map(self.classad.ClassAd, texts))

    def unserved(self, what: str, reason: str = "") -> Exception:
        return self.io_error(f"gridgate does not serve {what}: {reason or 'it needs a real HTCondor daemon'}")

    def take_over(self, real: Any, is_ours: Callable[..., bool], ours: object, reason: str = "") -> None:
        """An instance whose arguments `is_ours` accepts gets the methods of `ours`, and refuses all others."""
        start = real.__init__

        def init(instance: Any, *arguments: Any, **named: Any) -> None:
            if is_ours(*arguments, *named.values()):
                setattr(instance, _MARK, True)
            else:
                start(instance, *arguments, **named)

        real.__init__ = init
        for name, member in list(vars(real).items()):
            if isinstance(member, property):
                setattr(real, name, property(self._either(real, name, member.__get__, ours, reason), member.fset))
            elif callable(member) and not name.startswith("__") and not isinstance(member, staticmethod):
                setattr(real, name, self._either(real, name, member, ours, reason))

    def refuse(self, owner: Any, name: str, is_ours: Callable[..., bool], what: str) -> None:
        """Make a function or method raise a clear error for the daemons that gridgate stands for."""
        real = getattr(owner, name)

        @functools.wraps(real)
        def refusing(*arguments: Any, **named: Any) -> Any:
            if is_ours(*arguments[isinstance(owner, type) :], *named.values()):
                raise self.unserved(what)
            return real(*arguments, **named)

        setattr(owner, name, refusing)

    def _either(self, real: type, name: str, theirs: Any, ours: object, reason: str) -> Callable[..., Any]:
        def method(instance: Any, *arguments: Any, **named: Any) -> Any:
            if not is_gridgate(instance):
                return theirs(instance, *arguments, **named)
            if not hasattr(ours, name):
                raise self.unserved(f"{real.__name__}.{name}", reason)
            return getattr(ours, name)(*arguments, **named)

        method.__name__, method.__doc__ = name, theirs.__doc__
        return method


def is_gridgate(instance: object) -> bool:
    return _MARK in vars(instance)


def is_our_address(location: Any = None, *_: object) -> bool:
    """Whether it is an ad, a DaemonLocation or an address that stands for gridgate."""
    if hasattr(location, "get"):
        location = location.get("MyAddress")
    return bool(getattr(location, "address", location) == ADDRESS)


def is_local(location: Any = None, *_: object) -> bool:
    return location is None or is_our_address(location)


def host() -> str:
    return os.uname()[1]


def warn(texts: Iterable[str]) -> None:
    """Each points at the client's own line."""
    for text in texts:
        ours = takewhile(lambda pair: pair[0].f_globals.get("__package__") == __package__, walk_stack(sys._getframe()))
        warnings.warn(text, stacklevel=len(list(ours)) + 1)
