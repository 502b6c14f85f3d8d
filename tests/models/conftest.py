import pytest

from tests.support.driven import Simulation


@pytest.fixture
def simulation(monkeypatch, tmp_path):
    driven = Simulation(monkeypatch, tmp_path)
    yield driven
    driven.loop.close()
