"""The same generated jobs through the real tools and through gridgate. docs/differences.md lists what may differ."""

import pytest


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.sites)
