import functools
import os
import uuid

import pytest

import steelyard
from tests.support.judge_server import JudgeServer
from tests.support.judged_job import outcome, write_job
from tests.support.stores import BUCKET, azurite, gcs_emulator, s3_emulator


@pytest.fixture(scope="session")
def gcs_variables():
    with gcs_emulator() as variables:
        yield variables


@pytest.fixture(scope="session")
def s3_variables():
    with s3_emulator() as variables:
        yield variables


def _new_prefix(scheme, variables, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return f"{scheme}://{BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture
def gs(gcs_variables, monkeypatch):
    """An empty prefix on the Cloud Storage emulator."""
    return _new_prefix("gs", gcs_variables, monkeypatch)


@pytest.fixture
def s3(s3_variables, monkeypatch):
    return _new_prefix("s3", s3_variables, monkeypatch)


@pytest.fixture(scope="session")
def az_variables():
    if not (program := os.environ.get("STEELYARD_TEST_AZURITE")):
        pytest.skip("needs the emulator: make check-azure")
    with azurite(program) as variables:
        yield variables


@pytest.fixture
def az(az_variables, monkeypatch):
    return _new_prefix("az", az_variables, monkeypatch)


@pytest.fixture(params=["gs", "s3", pytest.param("az", id="azurite")])
def prefix(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def expected(tmp_path_factory):
    """The outcome of the judged job of so many rows, in one process and on local files."""

    @functools.cache
    def of(rows=24):
        folder = tmp_path_factory.mktemp("expected")
        with JudgeServer() as server:
            job = write_job(folder, folder, server.judge(), rows)
            found = outcome(steelyard.evaluate(job=job, progress=False).summary["run_dir"])
        assert [row["id"] for row in found[0]] == [f"q{n}" for n in range(rows)]
        assert found[1]["metrics"]["tone"]["scored"] == rows
        return found

    return of
