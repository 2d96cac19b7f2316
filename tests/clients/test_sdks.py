import datetime
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import boto3
import pytest
from conftest import TARGET

EVENTS = {"Name": "events", "PartitionKeys": [{"Name": "hour", "Type": "int"}]}
TABLE = {"DatabaseName": "lake", "TableName": "events"}


@pytest.fixture
def events(glue):
    glue.create_table(DatabaseName="lake", TableInput=EVENTS)
    hours = [{"Values": [str(hour)]} for hour in range(24)]
    assert glue.batch_create_partition(**TABLE, PartitionInputList=hours)["Errors"] == []
    return glue


def test_boto3_pages_and_raises_typed_errors(events):
    pages = events.get_paginator("get_partitions").paginate(
        **TABLE, Expression="hour > 18", PaginationConfig={"PageSize": 2}
    )
    assert list(pages.search("Partitions[].Values[0]")) == ["19", "20", "21", "22", "23"]
    with pytest.raises(events.exceptions.AlreadyExistsException, match="Table already exists"):
        events.create_table(DatabaseName="lake", TableInput=EVENTS)
    assert boto3.Session().client("sts").get_caller_identity()["Account"] == "123456789012"
    assert boto3.Session().client("glue", region_name="eu-west-1").get_databases()["DatabaseList"] == []


def test_boto3_reads_the_past(events):
    time.sleep(1)  # Some versions of botocore send whole seconds.
    before = datetime.datetime.now(datetime.UTC)
    events.delete_table(DatabaseName="lake", Name="events")
    assert events.get_table(DatabaseName="lake", Name="events", QueryAsOfTime=before)["Table"]["Name"] == "events"
    assert len(events.get_partitions(**TABLE, Expression="hour < 6", QueryAsOfTime=before)["Partitions"]) == 6


def test_boto3_gets_back_blobs_and_times(events):
    data = {"MaximumValue": {"UnscaledValue": b"\xff\x01", "Scale": 2}, "NumberOfNulls": 0, "NumberOfDistinctValues": 1}
    statistics = {
        "ColumnName": "total",
        "ColumnType": "decimal(9,2)",
        "AnalyzedTime": datetime.datetime(2026, 8, 1, tzinfo=datetime.UTC),
        "StatisticsData": {"Type": "DECIMAL", "DecimalColumnStatisticsData": data},
    }
    events.update_column_statistics_for_table(**TABLE, ColumnStatisticsList=[statistics])
    found = events.get_column_statistics_for_table(**TABLE, ColumnNames=["total"])
    assert found["ColumnStatisticsList"] == [statistics]


def test_the_aws_cli(events):
    aws = Path(sys.executable).with_name("aws")
    command = ["glue", "get-partitions", "--database-name", "lake", "--table-name", "events", "--page-size", "10"]
    assert len(json.loads(subprocess.check_output([aws, *command]))["Partitions"]) == 24


def test_the_javascript_sdk(events):
    environment = os.environ | {"NODE_PATH": str(TARGET.parent / "bindings" / "node" / "node_modules")}
    output = subprocess.check_output(["node", Path(__file__).with_name("sdk.cjs")], env=environment)
    assert json.loads(output) == {"hours": ["0", "1", "2"], "version": "1", "stale": "ConcurrentModificationException"}
