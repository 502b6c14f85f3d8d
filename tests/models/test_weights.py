import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from steelyard.core.errors import JobError, RunError
from steelyard.models.local_models import weights
from tests.support import tiny_models
from tests.support.data import ROOT

transformers = pytest.importorskip("transformers")

COMMIT = "a" * 40
WANTED = [
    "config.json",
    "model-1-of-2.safetensors",
    "model-2-of-2.safetensors",
    "model.safetensors.index.json",
    "tokenizer.json",
    "tokenizer_config.json",
]
UNWANTED = ["pytorch_model.bin", "onnx/model.onnx", "modeling.py"]

LOCATE = """
import sys
from steelyard.models.local_models.weights import CONFIG, VOCABULARY, WEIGHTS, RunError, locate
try:
    print(locate(sys.argv[1], CONFIG, VOCABULARY, WEIGHTS))
except RunError as error:
    print(error)
"""


class Hub(BaseHTTPRequestHandler):
    """Serves the model org/model, in which each file holds its own name."""

    def do_HEAD(self):
        name = self.path.partition("/org/model/resolve/")[2].partition("/")[2]
        body = name.encode()
        if self.path.startswith("/api/models/org/model/tree/"):
            files = [{"type": "file", "path": f, "size": 1, "oid": f} for f in WANTED + UNWANTED]
            body = json.dumps(files).encode()
        if "/org/" in self.path:
            self.server.asked.append(name)
        self.send_response(200 if body and name not in self.server.withheld else 404)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", len(body))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        # The client reads its address when imported, so each use gets a process.
        environment = {key: value for key, value in os.environ.items() if key[:3] != "HF_"}
        environment["HF_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
        environment["HF_HOME"] = str(tmp_path)

        def locate(name):
            command = [sys.executable, "-c", LOCATE, name]
            done = subprocess.run(
                command, env=environment, cwd=ROOT, capture_output=True, text=True
            )
            assert (done.returncode, done.stderr) == (0, "")
            return done.stdout.strip()

        server.asked, server.withheld, server.locate = [], [], locate
        yield server
        server.shutdown()


def test_a_stopped_download_goes_on_and_a_finished_one_needs_no_hub(hub):
    hub.withheld = ["model-2-of-2.safetensors"]
    assert hub.locate("org/model").startswith("Cannot load the model 'org/model'")

    hub.withheld = []
    folder = Path(hub.locate("org/model"))
    assert sorted(path.read_text() for path in folder.iterdir()) == WANTED
    assert not set(hub.asked) & set(UNWANTED)

    hub.asked.clear()
    assert Path(hub.locate("org/model")) == folder
    assert hub.asked == []


def test_a_name_that_the_hub_lacks_is_explained(hub):
    assert "Check the name and the network" in hub.locate("org/other")


def test_a_wrong_folder_is_explained(tmp_path):
    with pytest.raises(RunError, match="no such folder"):
        weights.locate(str(tmp_path / "absent"), weights.CONFIG)
    with pytest.raises(RunError, match=r"it has no config\.json"):
        weights.locate(str(tmp_path), weights.CONFIG)


def load(folder):
    with weights.loading(str(folder)):
        return weights.load_network(transformers.AutoModel, folder)


def test_weights_with_a_gap_are_refused_not_filled_at_random(tmp_path):
    folder = tiny_models.copy_of(tiny_models.embedding(), tmp_path / "deeper")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 3}))
    with pytest.raises(RunError, match=r"its weights lack encoder\.layer\.2"):
        load(folder)


def test_a_models_own_code_is_never_run(tmp_path):
    folder = tiny_models.copy_of(tiny_models.embedding(), tmp_path / "custom")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(RunError, match="custom code"):
        load(folder)
    assert not (tmp_path / "ran").exists()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentencepiece", None)
    with pytest.raises(JobError, match="'local' extra"):
        weights.check("org/model", ".")
