import functools

import pytest
from google.auth.credentials import AnonymousCredentials
from google.cloud import secretmanager

import steelyard
from tests.support.google_apis import SecretManager
from tests.support.jobs import evaluate, graded_rows

NAME = "projects/test-project/secrets/judge"


@pytest.fixture(autouse=True)
def _secret_manager(monkeypatch):
    """Google's own client, pointed at a stand-in."""
    secrets = {f"{NAME}/versions/latest": "sk-newest-key\n", f"{NAME}/versions/1": "sk-first-key"}
    with SecretManager(secrets) as api:
        client = functools.partial(
            secretmanager.SecretManagerServiceClient,
            credentials=AnonymousCredentials(),
            client_options={"api_endpoint": api.url},
        )
        monkeypatch.setattr(secretmanager, "SecretManagerServiceClient", client)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-of-this-machine")
        yield


@pytest.mark.parametrize(
    ("name", "key"), [(NAME, "sk-newest-key"), (f"{NAME}/versions/1", "sk-first-key")]
)
def test_the_key_is_fetched_and_stored_nowhere(name, key, server, tmp_path):
    evaluate(graded_rows(2), tmp_path, judge=server.judge(api_key_secret=name))

    assert {call.headers["authorization"] for call in server.calls} == {f"Bearer {key}"}
    files = (path for path in tmp_path.rglob("*") if path.is_file())
    assert not [path for path in files if key.encode() in path.read_bytes()]


def test_a_secret_that_cannot_be_read_stops_the_run_and_names_the_role(server, tmp_path):
    with pytest.raises(steelyard.RunError, match=r"secrets/judge-2.*Secret Accessor"):
        evaluate(graded_rows(2), tmp_path, judge=server.judge(api_key_secret=f"{NAME}-2"))
    assert not server.calls
