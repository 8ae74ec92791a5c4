"""The manual is true: its links lead somewhere, its tables are current, and its examples work."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from gateway.cli.verbs import VERBS, load_verb
from gateway.sites import config
from tests.support import support_table
from tests.support.user import GRIDGATE
from translators import formats
from translators.reading import ReadContext

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [text for label, text in fenced if label == language]


def anchors(page):
    return {
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
        for title in re.findall(r"(?m)^#+ (.*)", page.read_text())
    }


def shell(user, script):
    env = user.env | {"PATH": f"{os.path.dirname(GRIDGATE)}:{user.env['PATH']}", "COLUMNS": "100"}
    return subprocess.run(
        ["sh", "-ec", script], cwd=user.folder, env=env, capture_output=True, text=True, check=True
    ).stdout


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_support_table_is_current():
    assert support_table.PAGE.read_text() == support_table.page(), "run python -m tests.support.support_table"


@each_page
def test_config_examples_are_valid(page):
    for text in blocks(page, "toml"):
        if not text.startswith("[project"):
            settings = config.parse(text, page.name)
            assert all(settings.site(name).resource for name in settings.site_names)
            assert settings.warnings == []


@each_page
def test_submit_file_examples_read_with_no_warning(page, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "a.csv").touch()
    for text in filter(re.compile(r"(?m)^executable .*\n(.*\n)*queue").search, blocks(page, "")):
        warnings = []
        assert list(formats.read(text, ReadContext(file="job.sub", cwd=str(tmp_path), warn=warnings.append)))
        assert warnings == []


@each_page
def test_command_examples_use_real_verbs_and_flags(page):
    for line in re.findall(r"(?m)^(?:\$ )?gridgate (.*)", "".join(blocks(page, "sh") + blocks(page, "console"))):
        verb, *words = shlex.split(re.split(r" [|>&]", line)[0], comments=True)
        assert load_verb(verb).parse(words) is not None


@pytest.mark.parametrize("name", VERBS)
def test_each_verb_s_help_has_an_example_that_parses(name):
    verb = load_verb(name)
    example = re.search(rf"gridgate {name}\b([^|>&)]*)", verb.help("").partition("Example: ")[2])
    assert verb.parse(shlex.split(example[1])) is not None


def test_the_readme_s_audit_is_real(user):
    command, _, shown = blocks(PAGES[0], "console")[0].partition("\n")
    (user.folder / "examples").symlink_to(ROOT / "examples")
    assert shell(user, command.removeprefix("$ ")) == shown


def test_the_readme_s_first_job_runs(user):
    (script,) = (text for text in blocks(PAGES[0], "sh") if "hello.sub" in text)
    assert shell(user, script).endswith("Hello from job 0\nHello from job 1\nHello from job 2\n")


@pytest.mark.sites
def test_the_slurm_page_takes_a_new_user_to_a_finished_job(grid_user):
    make, run = blocks(ROOT / "docs" / "slurm.md", "sh")[:2]
    assert re.search(r"Hello from \S+, job 0\n$", shell(grid_user, make.replace("me@login.example.org", "login") + run))
