import pytest

from tests.support.user import User
from tests.support.web import Server


@pytest.fixture
def server(user):
    user.env["INHERITED"] = "kept-from-view"
    server = Server(user)
    yield server
    server.close()


@pytest.fixture(scope="module")
def idle_server(tmp_path_factory):
    """For tests that queue nothing. Its user has a variable, files and a site that pasted text must not reveal."""
    config = '[sites.ce]\nresource = "arc localhost:1"\nqueue = "private-queue"\n'
    user = User(tmp_path_factory.mktemp("private-folder"), config, {"MINE": "private-value", "USER": "private-user"})
    user.write("mine.inc", "arguments = private-line\n")
    user.write("data/private-name", "x")
    server = Server(user)
    server.user = user
    yield server
    server.close()
    assert user.jobs() == {}
