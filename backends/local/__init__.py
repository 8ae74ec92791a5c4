"""The built-in pool: jobs on this machine."""

import os


def libexec_folder() -> str:
    """What `condor_config_val libexec` names: the programs that MPI start-up scripts look for."""
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), "libexec")
