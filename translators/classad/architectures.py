"""HTCondor's names for kinds of processor."""

_NAMES = {"amd64": "X86_64", "x86_64": "X86_64", "i386": "INTEL", "i686": "INTEL", "arm64": "aarch64"}


def condor_arch(name: str) -> str:
    """Return the `Arch` of a machine ad, given the name that uname, GLUE2 or a batch system uses."""
    return _NAMES.get(name, name)
