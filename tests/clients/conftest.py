import contextlib
import os
import subprocess
from pathlib import Path

import boto3
import gluestore
import pytest

TARGET = Path(__file__).resolve().parents[2] / "target"
PROGRAM = os.environ.setdefault("GLUESTORE_PROGRAM", str(TARGET / "debug" / "gluestore"))
# For the processes that tests start.
os.environ["PYTHONPATH"] = str(Path(gluestore.__file__).parents[1])
NOWHERE = os.environ["MOTO_S3_CUSTOM_ENDPOINTS"] = "http://127.0.0.1:9"


@contextlib.contextmanager
def serving(folder, *flags):
    """A server on the store in this folder. Gives its process and its URL."""
    command = [PROGRAM, "serve", "--listen", "127.0.0.1:0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=folder) as process:
        try:
            yield process, process.stdout.readline().split()[2]
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def gluestore_flags(tmp_path_factory):
    return ["--warehouse", tmp_path_factory.getbasetemp()]


@pytest.fixture(autouse=True)
def endpoint(gluestore_server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", gluestore_server.url)
    monkeypatch.setenv("CHECKPOINT_DISABLE", "1")
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    return gluestore_server.url


@pytest.fixture
def glue():
    client = boto3.Session().client("glue")
    client.create_database(DatabaseInput={"Name": "lake"})
    return client


@pytest.fixture
def s3(monkeypatch):
    """S3 on loopback, with the bucket `backups`."""
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    client = boto3.Session().client("s3")
    client.create_bucket(Bucket="backups")
    yield client
    server.stop()


@pytest.fixture
def s3_in_process(monkeypatch):
    """Lets `mock_aws` take S3's requests at an address on loopback where nothing listens."""
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", NOWHERE)
