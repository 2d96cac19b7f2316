"""The pytest plugin that ships in the wheel."""

from pathlib import Path

import boto3
import gluestore
import pytest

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
