"""`mock_glue`. The server that the environment names shows whether a request has left the process."""

import asyncio
import contextlib
import os
import subprocess
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor

import awswrangler
import boto3
import gluestore
import pandas
import pyarrow
import pytest
from conftest import NOWHERE, TARGET
from moto import mock_aws
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.exceptions import CommitFailedException

LAKE = TARGET.parent / "examples" / "lake.json"


def names(glue):
    return [database["Name"] for database in glue.get_databases()["DatabaseList"]]


@pytest.mark.parametrize("mocks", [(mock_aws, gluestore.mock_glue), (gluestore.mock_glue, mock_aws)])
def test_it_takes_glue_alone_in_either_order_for_old_clients_and_any_thread(mocks, s3_in_process, glue):
    with contextlib.ExitStack() as stack, ThreadPoolExecutor() as threads:
        [store] = [entered for mock in mocks if isinstance(entered := stack.enter_context(mock()), gluestore.Store)]
        boto3.client("s3").create_bucket(Bucket="data")
        threads.submit(glue.create_database, DatabaseInput={"Name": "mocked"}).result()
        assert names(boto3.client("glue")) == names(store.client()) == ["mocked"]
        assert names(boto3.client("glue", region_name="eu-west-1")) == []
        assert names(boto3.client("glue", aws_access_key_id="111122223333", aws_secret_access_key="test")) == []
        assert boto3.client("lakeformation").list_resources()["ResourceInfoList"] == []
        with pytest.raises(glue.exceptions.EntityNotFoundException) as raised:
            glue.get_database(Name="lake")
        assert raised.value.response["Message"] == "Database lake not found."
    assert names(glue) == ["lake"]


def test_a_client_needs_no_region_and_no_keys(monkeypatch):
    for name in ("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    monkeypatch.setattr("botocore.session.Session.get_credentials", lambda _: pytest.fail("it looked for keys"))
    with gluestore.mock_glue(snapshot=LAKE, region="eu-west-1"):
        assert names(boto3.Session().client("glue")) == ["lake", "raw"]


def test_as_a_decorator_each_call_starts_anew():
    @gluestore.mock_glue
    def bare():
        boto3.client("glue").create_database(DatabaseInput={"Name": "lake"})

    @gluestore.mock_glue(snapshot=LAKE, strict=True)
    async def waiting():
        await asyncio.sleep(0)
        return boto3.client("glue").get_databases(MaxResults=2)

    @gluestore.mock_glue
    class Case(unittest.TestCase):
        def setUp(self):
            bare()

        def runTest(self):
            assert names(boto3.client("glue")) == ["lake"]

    bare(), bare()
    assert len(asyncio.run(waiting())["DatabaseList"]) == 1
    assert Case().run().wasSuccessful()
    assert names(boto3.client("glue")) == []


def test_awswrangler_writes_a_dataset_to_motos_s3(s3_in_process, glue_store):
    frame = pandas.DataFrame({"id": range(6), "dt": ["2026-08-01", "2026-08-02", "2026-08-03"] * 2})
    with mock_aws():
        boto3.client("s3").create_bucket(Bucket="data")
        awswrangler.catalog.create_database("lake")
        awswrangler.s3.to_parquet(
            frame, "s3://data/events/", dataset=True, partition_cols=["dt"], database="lake", table="events"
        )
        read = awswrangler.s3.read_parquet_table(
            "events", "lake", partition_filter=lambda keys: keys["dt"] > "2026-08-01"
        )
    assert sorted(read["id"]) == [1, 2, 4, 5]
    assert glue_store.partitions("lake", "events").count() == 3


def test_pyiceberg_commits_and_sees_a_conflict(glue_store, tmp_path):
    catalog, rows = GlueCatalog("glue", warehouse=tmp_path.as_uri()), pyarrow.table({"id": [1, 2]})
    catalog.create_namespace("lake")
    table = catalog.create_table("lake.events", rows.schema, properties={"commit.retry.num-retries": "0"})
    stale = catalog.load_table("lake.events")
    table.append(rows)
    with pytest.raises(CommitFailedException):
        stale.append(rows)
    assert catalog.load_table("lake.events").scan().to_arrow().num_rows == 2
    assert len(glue_store.log("lake", "events")) == 2


def test_aiobotocore():
    script = """
import asyncio, gluestore
from aiobotocore.session import get_session

async def main():
    async with get_session().create_client("glue") as glue:
        with gluestore.mock_glue() as store:
            with store.transaction():
                await asyncio.gather(*(glue.create_database(DatabaseInput={"Name": name}) for name in "abc"))
            async with get_session().create_client("glue") as inner:
                async for page in inner.get_paginator("get_databases").paginate(PaginationConfig={"PageSize": 2}):
                    print(len(page["DatabaseList"]))
            try:
                await glue.get_database(Name="none")
            except glue.exceptions.EntityNotFoundException:
                print(store.commit)

asyncio.run(main())
"""
    path = os.pathsep.join([str(TARGET / "clients" / "aio"), os.environ["PYTHONPATH"]])
    environment = os.environ | {"PYTHONPATH": path, "AWS_ENDPOINT_URL_GLUE": NOWHERE}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).split() == [b"2", b"1", b"1"]


def test_tests_that_run_at_once_or_in_one_class_are_apart():
    @gluestore.mock_glue
    async def create(name):
        await asyncio.sleep(0)
        boto3.client("glue").create_database(DatabaseInput={"Name": name})
        await asyncio.sleep(0)
        return names(boto3.client("glue"))

    async def both():
        return await asyncio.gather(create("a"), create("b"))

    @gluestore.mock_glue
    class Case(unittest.TestCase):
        @classmethod
        def setUpClass(cls):
            boto3.client("glue").create_database(DatabaseInput={"Name": "lake"})

        def runTest(self):
            boto3.client("glue").delete_database(Name="lake")

    assert asyncio.run(both()) == [["a"], ["b"]]
    assert unittest.TestSuite([Case(), Case()]).run(unittest.TestResult()).wasSuccessful()
    assert names(boto3.client("glue")) == []


def test_a_client_in_another_region_than_the_snapshot_is_warned():
    with gluestore.mock_glue(snapshot=LAKE), pytest.warns(UserWarning, match="region='eu-west-1'"):
        names(boto3.client("glue", region_name="eu-west-1"))
