"""The pytest plugin that ships in the wheel."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import boto3
import gluestore
import pytest
from conftest import NOWHERE
from moto import mock_aws

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
FILLED = ["--import", EXAMPLES / "lake.json"]


@pytest.mark.parametrize(("gluestore_flags", "databases"), [([], 0), (FILLED, 2)])
@pytest.mark.parametrize("visit", ["first", "second"])
def test_each_test_gets_the_server_of_its_own_flags(gluestore_server, databases, visit):
    glue = boto3.client("glue")
    assert len(glue.get_databases()["DatabaseList"]) == databases
    glue.create_database(DatabaseInput={"Name": "added"})


def test_a_refused_reset_says_why():
    with (
        gluestore.serve("--listen=127.0.0.1:0", "--auth", EXAMPLES / "principals.json") as server,
        pytest.raises(RuntimeError, match="--auth"),
    ):
        server.reset()


def test_workers_share_one_server_and_each_test_has_its_own_branch(tmp_path):
    (tmp_path / "test_many.py").write_text(f"""
import boto3, pytest

@pytest.fixture
def gluestore_flags():
    return ["--import", {str(EXAMPLES / "lake.json")!r}]

@pytest.mark.parametrize("nth", range(8))
def test_one(gluestore_server, worker_id, nth):
    glue = boto3.client("glue")
    glue.delete_database(Name="lake")
    assert len(glue.get_databases()["DatabaseList"]) == 1
    with open(f"{{worker_id}}.txt", "a") as seen:
        print(gluestore_server.url, file=seen)
""")
    command = [sys.executable, "-m", "pytest", "-q", "-n", "2", "-p", "gluestore.pytest_plugin"]
    subprocess.run(command, cwd=tmp_path, check=True)
    urls = [url for worker in ["gw0", "gw1"] for url in (tmp_path / f"{worker}.txt").read_text().split()]
    assert (len(set(urls)), len({url.partition("/branches/")[0] for url in urls})) == (8, 1)


@mock_aws
def test_the_server_leaves_other_services_to_moto(s3_in_process, gluestore_server):
    boto3.client("s3").create_bucket(Bucket="data")
    boto3.client("glue").create_database(DatabaseInput={"Name": "lake"})
    assert [bucket["Name"] for bucket in boto3.client("s3").list_buckets()["Buckets"]] == ["data"]
    assert boto3.client("glue").meta.endpoint_url == gluestore_server.url


def test_the_fixture_changes_only_its_own_endpoints(tmp_path):
    (tmp_path / "test_one.py").write_text(f"""
import boto3

def test_one(gluestore_server):
    assert boto3.client("s3").meta.endpoint_url == {NOWHERE!r}
    assert boto3.client("lakeformation").meta.endpoint_url == gluestore_server.url
""")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "gluestore.pytest_plugin"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"AWS_ENDPOINT_URL": NOWHERE}, check=True)


@pytest.mark.parametrize("death", [signal.SIGTERM, signal.SIGKILL])
def test_a_server_dies_with_its_parent_though_a_forked_child_lives_on(death):
    script = """
import gluestore, os, sys
with gluestore.serve() as server:
    if os.fork():
        print(server.url, flush=True)
    sys.stdin.read()
    os._exit(0)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        address = ("127.0.0.1", int(parent.stdout.readline().split(b":")[2]))
        socket.create_connection(address).close()
        parent.send_signal(death)
        with pytest.raises(ConnectionError):
            for _ in range(600):
                socket.create_connection(address).close()
                time.sleep(0.05)


def test_a_request_that_is_addressed_to_aws_goes_to_the_server(gluestore_server):
    requests = [{"url": "https://lakeformation.eu-west-1.amazonaws.com/ListResources"}, {"url": f"{NOWHERE}/"}]
    for request in requests:
        gluestore._botocore._redirect(request)
    assert [request["url"] for request in requests] == [f"{gluestore_server.url}/ListResources", f"{NOWHERE}/"]
