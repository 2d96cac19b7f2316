"""pytest fixtures: a server that lasts for the run, and is reset before each test."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator

import pytest

from . import Server, serve


@pytest.fixture
def gluestore_flags() -> list[str | os.PathLike[str]]:
    """Flags for `gluestore serve`. Override it to give some, such as `["--import", "lake.json"]`."""
    return []


@pytest.fixture(scope="session")
def _gluestore_servers() -> Iterator[Callable[..., Server]]:
    """Gives the one server that has these flags, since each module or test may choose its own."""
    with contextlib.ExitStack() as running:
        yield functools.cache(lambda *flags: running.enter_context(serve(*flags)))


@pytest.fixture
def gluestore_server(
    _gluestore_servers: Callable[..., Server],
    gluestore_flags: list[str | os.PathLike[str]],
    monkeypatch: pytest.MonkeyPatch,
) -> Server:
    """A server as it was at start-up, and an environment with dummy keys in which it is every AWS service."""
    server = _gluestore_servers(*gluestore_flags)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    unproxied = ",".join(filter(None, [os.environ.get("no_proxy", os.environ.get("NO_PROXY")), "127.0.0.1"]))
    for name, value in {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": server.url,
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
    server.reset()
    return server
