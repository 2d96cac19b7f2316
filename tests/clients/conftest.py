import os
import subprocess
import urllib.request
from pathlib import Path

import boto3
import pytest

TARGET = Path(__file__).resolve().parents[2] / "target"
PROGRAM = os.environ.get("GLUESTORE_PROGRAM", TARGET / "debug" / "gluestore")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    store = tmp_path_factory.mktemp("server") / "catalog.gluestore"
    command = [PROGRAM, "serve", "--store", store, "--listen", "127.0.0.1:0", "--test-controls"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().split()[-1]
        process.terminate()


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
