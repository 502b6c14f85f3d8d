import math

import pytest

from steelyard.metrics.text import routes


@pytest.fixture(scope="session")
def kernel_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def take_route(monkeypatch, kernel_cache):
    monkeypatch.setenv("XDG_CACHE_HOME", str(kernel_cache))

    def take(route):
        left = {"plain": math.inf, "compiled": 0}[route]
        monkeypatch.setattr(routes, "_plain_characters_left", left)

    return take


@pytest.fixture(params=["plain", "compiled"])
def route(request, take_route):
    take_route(request.param)
