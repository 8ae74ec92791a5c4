"""A member whom the CEs know by their VO alone, on a login node that has the VOMS client."""

import pytest

from tests.support import places
from tests.support.jobs import send, stdout_of

pytestmark = pytest.mark.xdist_group("voms")


@pytest.mark.parametrize("site", ["arc6", pytest.param("arc", marks=pytest.mark.long)])
def test_a_member_is_told_to_ask_for_attributes_and_is_admitted_with_them(sites, scratch, login_node_program, site):
    env = sites.env
    user = places.connect(
        places.LoginNodeUser(scratch, login_node_program, sites.run("id", "-u").stdout.strip()), sites
    )
    places.add(user, sites, "arc6")
    user.env |= {"X509_USER_CERT": env["VOMS_MEMBER_CERT"], "X509_USER_KEY": env["VOMS_MEMBER_KEY"]}
    user.run("credentials", "init")
    assert "--voms" in user.run("sites", "check", site, status=1).stdout
    user.run("credentials", "init", "--voms", "testvo:/testvo/Role=production")
    assert "othervo" in user.run("credentials", "init", "--voms", "othervo", status=1).stderr
    assert "/testvo/Role=production" in user.run("credentials", "info").stdout
    assert stdout_of(user, send(user, site, "echo admitted")) == "admitted\n"
    user.await_idle()
