import contextlib
import os
import subprocess
import urllib.request
from pathlib import Path

import boto3
import pytest

TARGET = Path(__file__).resolve().parents[2] / "target"
PROGRAM = os.environ.get("GLUESTORE_PROGRAM", TARGET / "debug" / "gluestore")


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
def server(tmp_path_factory):
    warehouse = tmp_path_factory.getbasetemp()
    with serving(tmp_path_factory.mktemp("server"), "--test-controls", "--warehouse", warehouse) as (_, url):
        yield url


@pytest.fixture(autouse=True)
def endpoint(server, monkeypatch):
    """An empty catalog, and an environment in which every AWS service is that server."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": server,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "CHECKPOINT_DISABLE": "1",
        "DO_NOT_TRACK": "1",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    urllib.request.urlopen(f"{server}/_gluestore/reset", data=b"").close()
    return server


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
