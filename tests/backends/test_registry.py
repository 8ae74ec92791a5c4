import pytest

from backends import registry
from translators.errors import InputError


@pytest.mark.parametrize(
    ("resource", "normalised", "target", "shares_files"),
    [
        ("local", "local", "local", True),
        ("arc ce.example.org", "arc ce.example.org", "xrsl", False),
        ("NorduGrid  CE", "nordugrid CE", "xrsl", False),
        ("batch slurm me@login", "batch slurm me@login", "slurm", False),
        ("batch SLURM", "batch slurm", "slurm", True),
        ("Slurm", "slurm", "slurm", True),
        ("slurmrest https://example.org", "slurmrest https://example.org", "slurm", True),
        ("batch sge", "batch sge", "sge", True),
        ("SGE me@login", "sge me@login", "sge", False),
        ("batch pbs me@login", "batch pbs me@login", "pbs", False),
        ("pbs", "pbs", "pbs", True),
        ("condor a b", "condor a b", "condor", False),
    ],
)
def test_every_spelling_of_a_resource_has_its_kind(resource, normalised, target, shares_files):
    site = registry.site(resource)
    assert (site.resource, site.kind.target, site.kind.shares_files(site)) == (normalised, target, shares_files)


def test_spellings_of_one_site_are_one_place():
    assert registry.parse("NorduGrid ce").place == registry.parse("arc ce").place != registry.parse("arc other").place
    assert registry.parse("slurm login").place == registry.parse("BATCH slurm login").place


@pytest.mark.parametrize(
    ("resource", "advice"),
    [
        ("gt2 host/jobmanager", "gt2 is retired"),
        ("cream host pbs q", "arc HOST"),
        ("batch lsf", "does not submit to lsf; install a plug-in for it, or use the site's CE: `grid_resource = arc"),
        ("batch", "an unnamed batch system"),
        ("ec2 https://host", "no ec2 machines"),
        ("nonsense", "starts with one of: arc, batch slurm, slurmrest, batch sge, batch pbs, condor, site"),
        ("", "is not a kind of site"),
    ],
)
def test_a_kind_that_is_not_installed_says_what_to_use(resource, advice):
    with pytest.raises(InputError, match=advice):
        registry.parse(resource)
    assert not registry.kind_of(resource).target
