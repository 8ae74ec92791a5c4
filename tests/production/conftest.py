"""Sites that are run like real ones. `tests/contract` has the suite that every one of them must pass too."""

import pytest


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.sites)
    item.add_marker(pytest.mark.production)
