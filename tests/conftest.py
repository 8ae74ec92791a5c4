import pytest
from hypothesis import HealthCheck, settings

from tests.support import places
from tests.support.sites import Sites
from tests.support.user import User

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def sites():
    """The real sites. A test that uses them is marked `sites`, and fails if they are not up."""
    return Sites()


@pytest.fixture
def scratch(sites):
    """A folder that has the same path here and on the sites, open to their user."""
    with sites.scratch() as folder:
        yield folder


@pytest.fixture
def user(tmp_path):
    """A user of the command line, whose built-in pool has 4 CPUs and 4 GB whatever this machine has."""
    user = User(tmp_path, '[pool]\ncpus = 4\nmemory = "4GB"\n')
    yield user
    user.close()


@pytest.fixture
def grid_user(sites, scratch):
    """A user with credentials and a configured site for each of the real sites."""
    user = places.connect(User(scratch), sites)
    yield user
    user.close()


@pytest.fixture(scope="session")
def login_node_program(sites):
    with sites.scratch() as folder:
        yield places.install_on_login_node(sites, folder)
