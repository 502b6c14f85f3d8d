"""Input in a bucket that is replaced in mid-run, or stored with a Content-Encoding."""

import gzip
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

from steelyard.core.errors import JobError, RunError
from steelyard.storage.location import Location
from tests.datasets.test_contract import ROWS, WRITERS
from tests.datasets.test_reading import batches_of, lines
from tests.support.datasets import read


@pytest.mark.parametrize("batches_before", [0, 1])
def test_an_object_replaced_by_one_of_the_same_size_stops_the_run(prefix, batches_before):
    file = Location.parse(prefix) / "a.jsonl"
    file.write(lines(range(2000)).encode())
    batches = batches_of(str(file))
    numbers = [row["n"] for _ in range(batches_before) for row in next(batches).rows]
    file.write(lines(range(2000, 4000)).encode())
    with pytest.raises(RunError, match=r"a\.jsonl changed while"):
        numbers.extend(row["n"] for batch in batches for row in batch.rows)
    assert numbers == list(range(len(numbers)))


class Transcoding(BaseHTTPRequestHandler):
    """Cloud Storage with one gzip-encoded object. The emulator does not transcode."""

    def do_GET(self):
        store, url = self.server, urlsplit(self.path)
        data, headers = store.packed, {}
        if "alt=media" not in url.query:
            name = unquote(url.path.partition("/o/")[2])
            facts = {"name": name, "size": len(data), "md5Hash": "x", "contentEncoding": "gzip"}
            data = json.dumps(facts if name else {}).encode()
        elif store.always_unpacks or "gzip" not in self.headers.get("Accept-Encoding", ""):
            data = gzip.decompress(data)
        else:
            headers["Content-Encoding"] = "gzip"
            if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
                start, last = map(int, wanted.groups())
                data = data[start : max(last + 1 - store.bytes_lost, 2)]
        self.send_response(200)
        for header in (headers | {"Content-Length": len(data)}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def store(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Transcoding) as server:
        server.always_unpacks, server.bytes_lost = False, 0
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


@pytest.mark.parametrize("always_unpacks", [False, True])
@pytest.mark.parametrize("kind", ["jsonl", "gzip", "csv", "parquet"])
def test_a_gzip_encoded_object_is_read_whole(store, tmp_path, kind, always_unpacks):
    path = WRITERS[kind](tmp_path, ROWS)
    store.packed, store.always_unpacks = gzip.compress(path.read_bytes()), always_unpacks
    uri = f"gs://bucket/{path.name}"
    assert read(uri, calls_models=True).rows == ROWS
    with Location.parse(uri).open() as stream:
        assert stream.read() == path.read_bytes()


def test_an_object_that_ends_early_is_an_error(store):
    store.packed, store.bytes_lost = gzip.compress(lines(range(40)).encode()), 30
    with pytest.raises(RunError, match=r"a\.jsonl gave \d+ bytes where"):
        read("gs://bucket/a.jsonl")
    store.packed, store.bytes_lost = store.packed[:-30], 0
    with pytest.raises(JobError, match="not a whole gzip file"):
        read("gs://bucket/a.jsonl")


def test_s3_sends_a_gzip_encoded_object_packed(s3):
    import s3fs

    data = gzip.compress(lines(range(40)).encode())
    client = s3fs.S3FileSystem(skip_instance_cache=True)
    client.pipe_file(f"{s3}/a.jsonl", data, ContentEncoding="gzip")
    assert [row["n"] for row in read(s3).rows] == list(range(40))
