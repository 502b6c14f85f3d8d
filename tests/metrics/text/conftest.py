import pytest

from steelyard.metrics.text import native, routes
from steelyard.metrics.text.compiled import CompiledOverlap
from steelyard.metrics.text.plain import PlainOverlap

ROUTES = {"plain": PlainOverlap, "compiled": CompiledOverlap}


@pytest.fixture(scope="session")
def kernel_cache(tmp_path_factory):
    """A cache folder with the machine code, which this process has compiled afresh and loaded."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder))
        native._engine.cache_clear()
        native._engine()
    return folder


@pytest.fixture
def take_route(monkeypatch, kernel_cache):
    return lambda route: monkeypatch.setattr(routes, "_route", ROUTES[route])


@pytest.fixture(params=ROUTES)
def route(request, take_route):
    take_route(request.param)
