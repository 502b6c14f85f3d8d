import pytest

from steelyard.metrics.text import routes
from steelyard.metrics.text.compiled import CompiledOverlap
from steelyard.metrics.text.plain import PlainOverlap

ROUTES = {"plain": PlainOverlap, "compiled": CompiledOverlap}


@pytest.fixture
def take_route(monkeypatch):
    return lambda route: monkeypatch.setattr(routes, "_route", ROUTES[route])


@pytest.fixture(params=ROUTES)
def route(request, take_route):
    take_route(request.param)
