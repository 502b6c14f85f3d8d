"""Cloud Storage and S3 on loopback: gcp-storage-emulator and moto."""

import contextlib
import logging
import socket
import urllib.request
from unittest import mock

BUCKET = "bucket"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def gcs_emulator():
    """Gives the variables that point a client at it."""
    from gcp_storage_emulator.server import create_server

    logging.getLogger("gcp_storage_emulator").setLevel(logging.CRITICAL)
    port = free_port()
    server = create_server("127.0.0.1", port, in_memory=True, default_bucket=BUCKET)
    # It serves one request at a time, and past five waiting ones a connection stalls for seconds.
    with mock.patch("socketserver.TCPServer.request_queue_size", 256):
        server.start()
    # gcsfs asks two questions at once and hangs up on the slower, which would print a traceback.
    server._api._httpd.handle_error = lambda *_: None
    try:
        yield {"STORAGE_EMULATOR_HOST": f"http://127.0.0.1:{port}"}
    finally:
        server.stop()


@contextlib.contextmanager
def s3_emulator():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    urllib.request.urlopen(urllib.request.Request(f"{url}/{BUCKET}", method="PUT")).close()
    try:
        yield {"AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": "x", "AWS_SECRET_ACCESS_KEY": "x"}
    finally:
        server.stop()
