import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.sites import Sites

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
    folder = Path(tempfile.mkdtemp(prefix="test-", dir=sites.env["SITES_SCRATCH"]))
    os.chmod(folder, 0o777)
    yield folder
    shutil.rmtree(folder, ignore_errors=True)
