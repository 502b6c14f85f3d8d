import gzip
import io
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import steelyard
from steelyard.storage.location import Location
from tests.support.judge_server import error, usual_answer
from tests.support.judged_job import outcome, write_job


def evaluate(*arguments, **settings):
    return steelyard.evaluate(*arguments, progress=False, **settings).summary


def test_what_another_client_does_shows_at_once(prefix, monkeypatch):
    folder = Location.parse(prefix) / "評価 2026-01-31T00:00:00+00:00 #1?"
    file = folder / "a%20b.txt"

    def by_another_client(act, *arguments):
        with monkeypatch.context() as patch:
            patch.setenv("AWS_ANOTHER_CLIENT", "1")
            act(*arguments)

    assert (folder.children(), file.entry(), file.read_if_there()) == ([], None, None)
    by_another_client(file.write, b"0123456789")
    (first,) = folder.children()
    assert (first.location, first.size, file.read(2, 5)) == (file, 10, b"234")
    assert folder.entry().is_folder
    by_another_client(file.write, b"9876543210")
    assert folder.children()[0].checksum != first.checksum
    by_another_client(file.remove)
    assert (folder.children(), file.exists()) == ([], False)
    file.remove()


def test_an_object_that_goes_away_in_mid_read_is_no_damaged_input(prefix):
    file = Location.parse(prefix) / "rows.jsonl"
    file.write(b"0123456789")
    with file.open() as stream:
        assert (stream.seek(-3, io.SEEK_END), stream.read(), stream.read()) == (7, b"789", b"")
    with file.open() as stream:
        file.remove()
        with pytest.raises(steelyard.RunError, match="went away"):
            stream.read(1)


def test_every_format_is_read_from_a_folder(prefix):
    folder = Location.parse(prefix) / "in"
    parquet = io.BytesIO()
    pq.write_table(pa.table({"response": ["d"], "reference": ["x"]}), parquet)
    (folder / "a.csv").write(b"response,reference\r\na,a\r\n")
    (folder / "b.jsonl.gz").write(gzip.compress(b'{"response": "b", "reference": "b"}\n'))
    (folder / "c.jsonl").write(b"")
    (folder / "deeper/d.parquet").write(parquet.getvalue())

    summary = evaluate(str(folder), ["exact_match"], output=prefix, output_format="parquet")

    rows, _ = outcome(summary["run_dir"])
    scores = [(row["input"]["response"], row["scores"]["exact_match"]["value"]) for row in rows]
    assert scores == [("a", 1), ("b", 1), ("d", 0)]


@pytest.mark.slow
def test_a_run_is_continued_and_reused(prefix, server, expected):
    job = write_job(prefix, prefix, server.judge(concurrency=2))
    refusal = error(429, "insufficient_quota")
    server.answer = lambda call: usual_answer(call) if len(server.paid) < 12 else refusal
    with pytest.raises(steelyard.RunError):
        evaluate(job=job)
    server.answer = usual_answer

    continued = evaluate(job=job)
    again = evaluate(job=job)

    assert outcome(continued["run_dir"]) == outcome(again["run_dir"]) == expected()
    assert len({call.prompt for call in server.paid}) == 24
    assert len(server.paid) <= 24 + 2
    assert (again["usage"]["calls"], again["usage"]["reused"]) == (0, 24)
    assert len(Location.parse(f"{prefix}/runs").children()) == len(["_steelyard", 1, 2])


@pytest.mark.slow
def test_two_runs_under_one_prefix_share_a_quota(prefix, server):
    server.rpm, server.window = 450, 3

    def run(name):
        rows = [{"response": f"{name} {n}"} for n in range(14)]
        tone = {"name": "tone", "type": "pointwise", "template": "Rate {response}"}
        return evaluate(rows, [tone], server.judge(rpm=300), prefix, run_id=name)

    with ThreadPoolExecutor() as pool:
        list(pool.map(run, "ab"))

    assert (len(server.paid), len(server.throttled)) == (28, 0)


@pytest.mark.slow
def test_several_processes_give_the_same_run(gs, tmp_path, server, expected):
    summary = evaluate(job=write_job(tmp_path, gs, server.judge()), workers=2)

    assert outcome(summary["run_dir"]) == expected()
    assert len(server.calls) == summary["usage"]["calls"] == 24


def refusal_of(output, tmp_path, server):
    with pytest.raises(steelyard.RunError) as refusal:
        evaluate(job=write_job(tmp_path, tmp_path, server.judge()), output=output)
    assert not server.calls
    return str(refusal.value)


def test_a_missing_bucket_is_named(prefix, tmp_path, server):
    output = prefix.replace("bucket", "absent")
    assert "there is no bucket 'absent'" in refusal_of(output, tmp_path, server)


class ReadOnlyBucket(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, b"{}") if "delimiter" in self.path else self.answer(404, b"")

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(403, b'{"error": {"message": "No storage.objects.create access."}}')

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)


def test_an_unwritable_prefix_is_reported_before_any_call(tmp_path, server, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), ReadOnlyBucket) as store:
        threading.Thread(target=store.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"127.0.0.1:{store.server_port}")
        message = refusal_of("gs://bucket/runs", tmp_path, server)
        store.shutdown()
    assert message.startswith("Cannot write gs://bucket/runs/")
    assert "storage.objects.create" in message


def test_missing_google_credentials_are_reported_before_any_call(tmp_path, server, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "absent.json"))
    assert "application-default login" in refusal_of("gs://bucket/runs", tmp_path, server)


def test_missing_aws_credentials_are_reported_before_any_call(s3, tmp_path, server, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    assert "AWS_PROFILE" in refusal_of(s3, tmp_path, server)


@pytest.mark.parametrize("uri", ["gs://", "s3:///runs"])
def test_a_uri_without_a_bucket_is_refused(uri):
    with pytest.raises(steelyard.JobError, match="names no bucket"):
        Location.parse(uri)


def test_a_join_and_a_finished_run_on_a_store(prefix):
    folder = Location.parse(prefix)
    (folder / "a.csv").write(b"id,response\n" + b"".join(b"%d,%d\n" % (n, n) for n in range(9)))
    (folder / "b.csv").write(b"id,reference\n" + b"".join(b"%d,4\n" % n for n in range(9)))
    join = {"uris": f"{prefix}/b.csv"}
    first = evaluate(f"{prefix}/a.csv", ["f1"], output=f"{prefix}/runs", join=join, workers=2)
    second = evaluate(first["run_dir"], ["exact_match"], output=f"{prefix}/runs")
    assert first["metrics"]["f1"]["mean"] == second["metrics"]["exact_match"]["mean"] == 1 / 9
