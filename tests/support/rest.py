"""`steelyard serve` in a process of its own, and the bodies that it takes."""

import contextlib
import json
import os
import re
import tempfile
from pathlib import Path

import httpx

from tests.support.command import start, wait_until
from tests.support.judge_server import usual_answer, verdict

PARENT = "projects/p/locations/us-central1"
RATE = {"metric_prompt_template": "Rate {response}"}
COMPARE = {"metric_prompt_template": "A: {baseline_model_response}\nB: {response}\nWhich?"}
ONE_SAMPLE = {"sampling_count": 1}
RPM = 1200


class Api:
    def __init__(self, process, url, root, log):
        self.process, self.url, self.root, self.log = process, url, root, log
        self.http = httpx.Client(base_url=url, timeout=120)

    def post(self, method, body, code=200):
        # Spelled by json.dumps, which can write half a surrogate pair.
        answer = self.http.post(
            f"/v1beta1/{PARENT}:{method}",
            content=json.dumps(body),
            headers={"Content-Type": "application/json"},
        )
        assert answer.status_code == code, answer.text
        self.notes = json.loads(answer.headers.get("X-Steelyard-Notes", "[]"))
        return answer.json()

    def instances(self, body):
        return self.post("evaluateInstances", body)

    def submit(self, body):
        return self.post("evaluateDataset", body)

    def refusal(self, method, body, code=400):
        """The message of an error that has Google's shape."""
        (error,) = self.post(method, body, code).values()
        assert error.keys() == {"code", "message", "status"}
        assert error["code"] == code
        return error["message"]

    def poll(self, operation):
        return self.http.get(f"/v1beta1/{operation['name']}").json()

    def finished(self, operation):
        return wait_until(lambda: "done" in (now := self.poll(operation)) and now)


@contextlib.contextmanager
def serving(root, *flags, judge=None, variables=None):
    judging = ["--judge", "openai:judge", "--judge-url", judge.url] if judge else []
    with tempfile.NamedTemporaryFile() as file:
        log = Path(file.name).read_text
        words = ["serve", "--port", 0, "--root", root, *judging, *flags]
        process = start(*words, stdout=file, stderr=file, env=os.environ | (variables or {}))
        try:
            wait_until(lambda: "http://" in log() or process.poll() is not None)
            assert process.poll() is None, log()
            assert log().startswith("Serving ")
            api = Api(process, re.search(r"http://\S+", log())[0], root, log)
            with api.http:
                yield api
        finally:
            process.terminate()
            process.wait()
        assert "Traceback" not in log()


def dataset_request(uris, prefix, *metrics, **rest):
    return {
        "dataset": {"gcs_source": {"uris": uris if isinstance(uris, list) else str(uris)}},
        "metrics": list(metrics),
        "output_config": {"gcs_destination": {"output_uri_prefix": str(prefix)}},
        **rest,
    }


def judged_input(kind, spec, row, **autorater):
    given = {"metric_spec": spec, "instance": {"json_instance": json.dumps(row)}}
    return {f"{kind}_metric_input": given, "autorater_config": autorater}


def output_folder(operation):
    return Path(operation["response"]["outputInfo"]["gcsOutputDirectory"])


def prefers_good(call):
    """An answer for the loopback judge: the response that says GOOD, wherever it stands."""
    if "choice" not in call.schema["properties"]:
        return usual_answer(call)
    first, second = (word == "GOOD" for word in re.findall(r"GOOD|POOR", call.prompt))
    return verdict("SAME" if first == second else "A" if first else "B")
