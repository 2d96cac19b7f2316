"""Pull and push against moto on loopback, which throttles every fifth call here."""

import itertools
import subprocess
import threading

import boto3
import pytest
from conftest import PROGRAM, TARGET
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server


@pytest.fixture
def moto(monkeypatch):
    application, calls = DomainDispatcherApplication(create_backend_app), itertools.count(1)

    def throttling(environment, respond):
        if "Boto" not in environment.get("HTTP_USER_AGENT", "") and next(calls) % 5 == 0:
            environment["wsgi.input"].read(int(environment["CONTENT_LENGTH"]))
            respond("400 Bad Request", [])
            return [b'{"__type": "ThrottlingException", "Message": "Rate exceeded"}']
        return application(environment, respond)

    server = make_server("127.0.0.1", 0, throttling, threaded=True)
    threading.Thread(target=server.serve_forever).start()
    monkeypatch.setenv("AWS_ENDPOINT_URL_GLUE", f"http://127.0.0.1:{server.server_port}")
    yield boto3.Session().client("glue")
    server.shutdown()


def test_what_is_pushed_to_moto_is_pulled_back(moto, tmp_path):
    def run(*words):
        done = subprocess.run([PROGRAM, *words], cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run("import", TARGET.parent / "examples" / "lake.json")
    run("sql", "ALTER TABLE raw.access_logs ADD " + " ".join(f"PARTITION (year={n}, month=1)" for n in range(1100)))
    run("push", "--yes")
    run("sql", "ALTER TABLE lake.events ADD COLUMN country string; DROP TABLE lake.orders")
    run("push", "--yes", "--prune")
    assert (
        moto.get_table(DatabaseName="lake", Name="events")["Table"]["StorageDescriptor"]["Columns"][-1]["Name"]
        == "country"
    )

    run("pull", "--store", "pulled")
    run("diff", "pulled")
    assert "Nothing changed" in run("pull", "--store", "pulled")
