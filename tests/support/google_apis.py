"""Loopback stand-ins for the little that Steelyard uses of Google Cloud's REST APIs."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

NOT_FOUND = 404, {"error": {"code": 404, "message": "Not found.", "status": "NOT_FOUND"}}
FORBIDDEN = 403, {"error": {"code": 403, "message": "Not allowed.", "status": "PERMISSION_DENIED"}}


class Api:
    """`answer(method, path, query, body)` gives a status and a JSON value."""

    def __enter__(self):
        api = self

        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                url, size = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
                body = json.loads(self.rfile.read(size) or "{}")
                status, value = api.answer(self.command, url.path, dict(parse_qsl(url.query)), body)
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(value).encode())

            do_GET = do_POST = do_PATCH = do_PUT = respond  # noqa: N815

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        # Beam speaks REST, and not gRPC, only to this name.
        self.url = f"http://localhost:{self._server.server_port}"
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class Dataflow(Api):
    """Takes jobs and runs none. As the service does, it answers a known name with the old job."""

    def __init__(self):
        self.jobs, self.first_answers = [], []
        self.state = "JOB_STATE_RUNNING"

    @property
    def flags(self):
        place = ["--project=test-project", "--region=asia-northeast1"]
        return ["--runner=DataflowRunner", *place, "--no_auth", f"--dataflow_endpoint={self.url}"]

    def answer(self, method, path, query, body):
        if method == "GET" and self.first_answers:
            return self.first_answers.pop(0)(self)
        if method == "PUT":
            self.state = body["requestedState"]
        if method != "POST":
            return 200, {"id": path.rpartition("/")[2], "currentState": self.state}
        job = next((job for job in self.jobs if job["name"] == body["name"]), None)
        if job is None:
            self.jobs.append(job := body | {"id": f"2026-01-31_00_00_00-{len(self.jobs) + 1}"})
        return 200, {key: job[key] for key in ("id", "name", "clientRequestId")}


class SecretManager(Api):
    def __init__(self, secrets):
        self.secrets = secrets

    def answer(self, method, path, query, body):
        secret = self.secrets.get(path.removeprefix("/v1/").removesuffix(":access"))
        if secret is None:
            return FORBIDDEN
        return 200, {"payload": {"data": base64.b64encode(secret.encode()).decode()}}


class VertexMetadata(Api):
    """The store in which an experiment and each of its runs is a context."""

    def __init__(self):
        self.contexts, self.children = {}, {}
        self.trouble = None

    def answer(self, method, path, query, body):
        name, _, verb = path.split("/", 2)[2].partition(":")
        last = name.rpartition("/")[2]
        if self.trouble:
            return self.trouble()
        if last == "default":
            return 200, {"name": name}
        if verb == "addContextChildren":
            self.children.setdefault(last, []).extend(body["childContexts"])
            return 200, {}
        if method == "POST":
            last = query["contextId"]
            self.contexts[last] = body | {"name": f"{name}/{last}"}
        elif method == "PATCH":
            self.contexts[last] |= body
        is_known = "/contexts" in name and last in self.contexts
        return (200, self.contexts[last]) if is_known else NOT_FOUND
