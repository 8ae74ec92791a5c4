import pytest

from tests.upgrade.installs import Install, export_release


@pytest.fixture(scope="session")
def release_source(tmp_path_factory):
    return export_release(tmp_path_factory.mktemp("source"))


@pytest.fixture(scope="session")
def release(tmp_path_factory, release_source):
    """An install of the release that no test changes."""
    return Install(tmp_path_factory.mktemp("release")).copy_in(release_source)


@pytest.fixture
def install(tmp_path):
    """An empty environment, for a test that upgrades in place."""
    return Install(tmp_path / "venv")
