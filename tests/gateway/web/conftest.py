import pytest

from gateway import Gateway
from tests.support.user import User
from tests.support.web import Server, chromium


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


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, server):
    page, faults, asked = browser.new_page(), [], []
    page.set_default_timeout(90_000)
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Failed to load resource" in message.text or faults.append(message.text))
    page.on("request", lambda request: asked.append(request.url))
    page.goto(server.address)
    yield page
    made = page.locator("#made, main img").count()
    page.close()
    assert (faults, made) == ([], 0)
    assert all(url.startswith(server.origin + "/") for url in asked)


@pytest.fixture
def gate(user, monkeypatch):
    """The user's gateway through the Python API, which is quicker than a command."""
    monkeypatch.chdir(user.folder)
    return Gateway(user.home)
