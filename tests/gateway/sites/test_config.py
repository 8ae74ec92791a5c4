import pytest

from gateway.sites import config
from gateway.store.home import Home
from translators.errors import InputError

CLEAN = '[pool]\ncpus = 3\nmemory = "1.5GB"\n\n[sites.hpc]\nresource = "batch slurm login"\nqueue = "café"\n'


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("latin-1"),
        CLEAN.replace("\n", "\r\n").rstrip().encode(),
        CLEAN.replace(" = ", "\u00a0=\u00a0").encode(),
    ],
    ids=["clean", "bom", "utf-16", "latin-1", "crlf", "no-break spaces"],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "config.toml").write_bytes(data)
    settings = config.load(Home.find(tmp_path))
    assert settings.site("local").settings == {"cpus": 3, "memory": 1536 * 2**20}
    assert settings.site("hpc").settings == {"queue": "café"}
    assert settings.warnings == []


@pytest.mark.parametrize(
    ("text", "site", "message"),
    [
        ("[pool]\nmemory = \u201c1GB\u201d", "local", "c.toml:2: not valid TOML.*curly quote"),
        ("[pool]\n\ncpus = 'many'", "local", "c.toml:3: cpus must be a whole number"),
        ("[pool]\ncpus = 0", "local", "c.toml:2: cpus must be .* at least 1"),
        ("[pool]\nmemory = 'lots'", "local", "c.toml:2: memory must be a size"),
        ("[sites.a]\nqueue = 'q'", "a", r"c.toml:1: \[sites.a\] needs a line such as resource"),
        ("[sites.a]\nresource = 'pbz x'", "a", "c.toml:2: `pbz` is not a kind of site"),
        ("[pool]\nattributes = { Memory = 9 }", "local", r"c.toml:2: set `memory` in \[pool\] itself"),
        ("sites = 3", "a", "c.toml:1: sites must be a table"),
        ("", "a", "there is no site `a`"),
    ],
)
def test_a_mistake_is_named_with_its_line(text, site, message):
    with pytest.raises(InputError, match=message):
        config.parse(text, "c.toml").site(site)


def test_a_near_miss_is_a_warning_with_the_likely_name():
    settings = config.parse("[sites.a]\nresource = 'slurm'\nmax_job = 3", "c.toml")
    assert settings.site("a").settings == {}
    assert settings.warnings == ["c.toml:3: `max_job` is not a setting and is ignored; did you mean `max_jobs`?"]


def test_a_broken_table_fails_only_its_own_site():
    settings = config.parse("[sites.bad]\nresource = 3\n[sites.good]\nresource = 'slurm'\nqueue = 'q'", "c.toml")
    assert settings.site_for("batch  slurm").name == "good"
    assert settings.site_for("arc ce.example.org").settings == {}
