"""pytest fixtures: a store in this process, or a branch of a server that lasts for the run."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from . import Server, Store, mock_glue, serve
from ._servers import Servers, ask_for_server

_SERVERS = pytest.StashKey[Servers]()


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_SERVERS] = Servers()
    config.add_cleanup(config.stash[_SERVERS].close)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Under `pytest -n` the workers on this machine share the controller's servers, so each catalog is loaded once."""
    if node.gateway.spec.popen:
        node.workerinput["gluestore"] = node.config.stash[_SERVERS].share()


@pytest.fixture
def glue_store_options() -> dict[str, Any]:
    """Arguments for `mock_glue`. Override it to give some, such as `{"snapshot": "lake.snapshot", "strict": True}`."""
    return {}


@pytest.fixture
def glue_store(glue_store_options: dict[str, Any]) -> Iterator[Store]:
    """A new store in memory, which answers every boto3 client of Glue and Lake Formation."""
    mock = mock_glue(**glue_store_options)
    mock._shares = False
    with mock as store:
        yield store


@pytest.fixture
def gluestore_flags() -> list[str | os.PathLike[str]]:
    """Flags for `gluestore serve`. Override it to give some, such as `["--import", "lake.json"]`."""
    return []


@pytest.fixture
def _gluestore_branch(pytestconfig: pytest.Config, gluestore_flags: list[str | os.PathLike[str]]) -> Iterator[Server]:
    flags = tuple(os.fspath(flag) for flag in gluestore_flags)
    shared = getattr(pytestconfig, "workerinput", {}).get("gluestore")
    server = ask_for_server(shared, flags) if shared else pytestconfig.stash[_SERVERS].get(flags)
    with server.branch() as branch:
        yield branch


@pytest.fixture
def gluestore_server(_gluestore_branch: Server, monkeypatch: pytest.MonkeyPatch) -> Server:
    """A branch of a server as it was at start-up, and an environment with dummy keys in which it is Glue and Lake Formation."""
    server = _gluestore_branch
    for name in [name for name in os.environ if name.startswith("AWS_") and not name.startswith("AWS_ENDPOINT_URL")]:
        monkeypatch.delenv(name)
    unproxied = ",".join(filter(None, [os.environ.get("no_proxy", os.environ.get("NO_PROXY")), "127.0.0.1"]))
    for name, value in {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL_GLUE": server.url,
        "AWS_ENDPOINT_URL_LAKEFORMATION": server.url,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": unproxied,
        "no_proxy": unproxied,
    }.items():
        monkeypatch.setenv(name, value)
    # boto3's default session keeps the keys and the region that it first found.
    if boto3 := sys.modules.get("boto3"):
        monkeypatch.setattr(boto3, "DEFAULT_SESSION", None)
    if "botocore" in sys.modules:
        from . import _botocore, _mock

        _botocore.intercept(_mock._answering)
        monkeypatch.setattr(_botocore, "server_url", server.url)
    return server


@pytest.fixture(scope="session")
def gluestore_warehouse(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The folder of `gluestore_hive`'s managed tables."""
    return tmp_path_factory.mktemp("warehouse")


@pytest.fixture(scope="session")
def gluestore_hive_flags() -> list[str | os.PathLike[str]]:
    """Further flags for `gluestore_hive`. Override it to give some, such as `["--import", "lake.json"]`."""
    return []


@pytest.fixture(scope="session")
def gluestore_hive(gluestore_warehouse: Path, gluestore_hive_flags: list[str | os.PathLike[str]]) -> Iterator[Server]:
    """A server that is a Hive Metastore too. It lasts for the run, since a Spark session cannot change its metastore."""
    with serve("--hive", "127.0.0.1:0", "--warehouse", gluestore_warehouse, *gluestore_hive_flags) as server:
        yield server


@pytest.fixture(scope="session")
def gluestore_spark_settings(gluestore_hive: Server, gluestore_warehouse: Path) -> dict[str, str]:
    """What `SparkSession.builder.config(map=...)` needs to keep its catalog in `gluestore_hive`."""
    return {
        "spark.sql.catalogImplementation": "hive",
        "spark.hadoop.hive.metastore.uris": str(gluestore_hive.hive_uri),
        "spark.sql.warehouse.dir": f"file://{gluestore_warehouse}",
    }
