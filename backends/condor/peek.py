"""Reads the stdout or stderr of a running job from its starter, as condor_tail does. It runs in a worker process.

The wheel has no Python call for this, but its library has the C++ ones. Their mangled names spell out the types of
their arguments, so a library in which these differ is found to lack the name, and is not called wrongly.
"""

import ctypes
import os
import re
from ctypes import byref, c_bool, c_char, c_int, c_long, c_size_t, c_uint, c_void_p
from typing import Any

_STRING = "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
_NEW_SCHEDD, _NEW_STARTER, _NEW_SECMAN = "_ZN8DCScheddC1EPKcS1_", "_ZN9DCStarterC1EPKc", "_ZN6SecManC1Ev"
_PERMISSION = "_Z23getPermissionFromStringPKc"
_CONNECT_INFO = f"_ZN8DCSchedd17getJobConnectInfoE7PROC_IDiPKciP11CondorErrorR{_STRING}SB_SB_SB_SB_RbRiSB_"
_ADD_SESSION = "_ZN6SecMan34CreateNonNegotiatedSecuritySessionE12DCpermissionPKcS2_S2_S2_S2_S2_lPN7classad7ClassAdEb"
_PEEK = f"_ZN9DCStarter4peekEbRlbS0_RKSt6vectorI{_STRING}SaIS7_EERS1_IlSaIlEEmRbR9PeekGetFDRS7_jRKS7_P15DCTransferQueue"
_OBJECT_BYTES = 1 << 16  # far more than any of these objects takes
_CLAIM = re.compile(rb"(.*)#(\[.*\])(.*)", re.DOTALL)  # a session's id, settings and key
_GET_DESCRIPTOR = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p)


class PeekError(Exception):
    pass


class _JobId(ctypes.Structure):
    _fields_ = (("cluster", c_int), ("proc", c_int))


class _String(ctypes.Structure):
    """A std::string of libstdc++, which keeps a short text inside itself."""

    _fields_ = (("start", c_void_p), ("size", c_size_t), ("inside", c_char * 16))

    def __init__(self, text: bytes = b"") -> None:
        """One with a text is only for the library to read."""
        super().__init__()
        self._text = ctypes.create_string_buffer(text)
        self.start = ctypes.addressof(self._text) if text else ctypes.addressof(self) + _String.inside.offset
        self.size = len(text)

    def value(self) -> bytes:
        return ctypes.string_at(self.start, self.size)


class Starter:
    """A login to the starter of one job, which its schedd grants to the job's owner."""

    def __init__(self, schedd: str, cluster: int, proc: int, seconds: int) -> None:
        self._library = _loaded_library()
        self._seconds = seconds
        address, claim, version, slot, error, hold_reason = (_String() for _ in range(6))
        asked = _JobId(cluster, proc), -1, b'[Encryption="YES";Integrity="YES";]', seconds, None
        answers = (address, claim, version, slot, error, c_bool(), c_int(), hold_reason)
        granted = self._call(_CONNECT_INFO, self._new(_NEW_SCHEDD, schedd.encode(), None), *asked, *map(byref, answers))
        if not granted or not (parts := _CLAIM.fullmatch(claim.value())):
            raise PeekError(error.value().decode(errors="replace") or "the schedd gave no login to the job's machine")
        self._session, settings, key = parts.groups()
        level = self._call(_PERMISSION, b"DAEMON", returns=c_int)
        peer = b"MATCH", b"execute-side@matchsession", address.value(), c_long(0), None, c_bool(False)
        if not self._call(_ADD_SESSION, self._new(_NEW_SECMAN), level, self._session, key, settings, *peer):
            raise PeekError("the login to the job's machine can't be used")
        self._starter = self._new(_NEW_STARTER, address.value())

    def read(self, stderr: bool, start: int | None, most: int) -> tuple[bytes, int] | None:
        """The bytes and the position after them. None if the starter says to ask again."""
        position, unused = c_long(-1 if start is None else start), c_long(-1)
        positions = (unused, position) if stderr else (position, unused)
        no_names, no_offsets, retry, error = (c_void_p * 3)(), (c_void_p * 3)(), c_bool(), _String()
        with open(os.memfd_create("peek"), "w+b") as file:
            # A PeekGetFD: two destructors, and then the method that says where to write.
            methods = (_GET_DESCRIPTOR * 3)()
            methods[2] = _GET_DESCRIPTOR(lambda this, name: file.fileno())
            sink, session = ctypes.pointer(methods), _String(self._session)
            streams = c_bool(not stderr), byref(positions[0]), c_bool(stderr), byref(positions[1])
            rest = c_size_t(most), byref(retry), byref(sink), byref(error), c_uint(self._seconds), byref(session), None
            if self._call(_PEEK, self._starter, *streams, no_names, no_offsets, *rest) and not error.size:
                file.seek(0)
                return file.read(), position.value
        if retry:
            return None
        raise PeekError(error.value().decode(errors="replace"))

    def _new(self, constructor: str, *arguments: Any) -> Any:
        """It is never destroyed: a command's worker makes only a few."""
        memory = (c_long * (_OBJECT_BYTES // ctypes.sizeof(c_long)))()
        self._call(constructor, memory, *arguments, returns=None)
        return memory

    def _call(self, name: str, *arguments: Any, returns: Any = c_bool) -> Any:
        try:
            function = self._library[name]
        except AttributeError:
            raise PeekError("this version of the htcondor package has no way to ask the job's machine") from None
        function.restype = returns
        return function(*arguments)


def _loaded_library() -> ctypes.CDLL:
    """The very copy that htcondor2 has loaded, which has the login to the pool."""
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        found = re.search(r" (/.*/libcondor_utils[^/\n]*)$", maps.read(), re.MULTILINE)
    if not found:
        raise PeekError("this build of the htcondor package has no way to ask the job's machine")
    return ctypes.CDLL(found[1])
