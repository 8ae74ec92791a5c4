import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import places
from tests.support.clients import python_of, run_client
from tests.support.user import User

CALLS = Path(__file__).with_name("bindings_calls.py")


@pytest.mark.parametrize("module", ["htcondor", "htcondor2"])
def test_the_same_calls_get_the_same_answers_from_a_real_pool(user, sites, scratch, module):
    """Both runs go through the shims, so this also shows that a named pool is still the real one."""
    python, remote = python_of("bindings-v1") if module == "htcondor" else sys.executable, User(scratch)
    remote.folder.chmod(0o777)
    (scratch / "keys").mkdir()
    places.own(remote, "token", sites.env["CONDOR_TOKEN_FILE"])
    remote.write("log", mode=0o666)
    login = {
        "_CONDOR_SEC_TOKEN_DIRECTORY": str(scratch / "keys"),
        "_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS": "IDTOKENS",
    }
    with ThreadPoolExecutor() as pool:
        ours = pool.submit(run_client, user, python, CALLS, module)
        real = run_client(remote, python, CALLS, module, sites.env["CONDOR_POOL"], sites.env["CONDOR_SCHEDD"], **login)
    assert ours.result().splitlines() == real.splitlines()
    assert user.jobs() and not (remote.home / "store.sqlite").exists()
