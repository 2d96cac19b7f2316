#!/usr/bin/env python3
"""`mock_glue` against moto's `mock_aws`, both in this process. It needs the wheel of a release build, and moto."""

import contextlib
import json
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import boto3
import gluestore
import moto.backend_index
import moto.glue.urls
from moto import mock_aws

NOWHERE = "http://127.0.0.1:9"
TABLES, PARTITIONS, MANY = 10, 1_000, 1_000_000
DESCRIPTOR = {
    "Columns": [{"Name": f"column_{number}", "Type": "string"} for number in range(12)],
    "InputFormat": "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
    "SerdeInfo": {"SerializationLibrary": "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe"},
}
KEYS = [{"Name": "day", "Type": "int"}, {"Name": "shop", "Type": "string"}]


def stay_on_loopback() -> None:
    """Sends every service to a closed port, and has moto take that for Glue's address."""
    os.environ.update(AWS_ENDPOINT_URL=NOWHERE, AWS_EC2_METADATA_DISABLED="true", AWS_DEFAULT_REGION="us-east-1")
    os.environ.update(AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test")
    moto.backend_index.backend_url_patterns.insert(0, ("glue", re.compile(NOWHERE)))
    moto.glue.urls.url_bases[:] = [NOWHERE]


def median(work: Callable[[], object], runs: int) -> float:
    """In milliseconds, after one run that is not counted."""
    times = []
    for _ in range(runs + 1):
        began = time.perf_counter()
        work()
        times.append((time.perf_counter() - began) * 1000)
    return statistics.median(times[1:])


def check(holds: bool) -> None:
    if not holds:
        sys.exit("a wrong answer")


def partition(number: int) -> dict[str, Any]:
    values = [str(number // 10), f"s{number % 10}"]
    return {"Values": values, "StorageDescriptor": {**DESCRIPTOR, "Location": f"s3://lake/{'/'.join(values)}"}}


def fill(glue: Any) -> None:
    glue.create_database(DatabaseInput={"Name": "lake"})
    for number in range(TABLES):
        table = {"Name": f"t{number}", "StorageDescriptor": DESCRIPTOR, "PartitionKeys": KEYS}
        glue.create_table(DatabaseName="lake", TableInput=table)


BATCHES = [[partition(number) for number in range(start, start + 100)] for start in range(0, PARTITIONS, 100)]


def whole_test(mock: Callable[[], Any], glue: Any) -> None:
    """Without `glue` the test makes its client, as most tests do."""
    with mock():
        glue = glue or boto3.client("glue")
        fill(glue)
        for batch in BATCHES:
            glue.batch_create_partition(DatabaseName="lake", TableName="t0", PartitionInputList=batch)
        found = glue.get_partitions(DatabaseName="lake", TableName="t0", Expression="day >= 90 AND shop = 's3'")
        check(len(found["Partitions"]) == 10)


class Timed(gluestore.Store):
    """Adds up the time that its clients spend in gluestore."""

    def __init__(self) -> None:
        super().__init__(gluestore.open()._handle)
        self.seconds = 0.0

    def _target(self) -> Any:
        return self

    def send(self, *request: Any) -> Any:
        began = time.perf_counter()
        reply = self._handle.send(*request)
        self.seconds += time.perf_counter() - began
        return reply


def share_of_boto3() -> float:
    store, began = Timed(), time.perf_counter()
    whole_test(lambda: gluestore.mock_glue(store=store), None)
    return 1 - store.seconds / (time.perf_counter() - began)


def start_and_stop(mock: Callable[[], Any]) -> None:
    with mock():
        pass


def write_many(path: Path) -> None:
    with path.with_suffix(".json").open("w") as out:
        print(
            json.dumps({"Name": "t0", "DatabaseName": "lake", "StorageDescriptor": DESCRIPTOR, "PartitionKeys": KEYS}),
            file=out,
        )
        for number in range(MANY):
            print(json.dumps({**partition(number), "DatabaseName": "lake", "TableName": "t0"}), file=out)
    gluestore.open(snapshot=path.with_suffix(".json")).snapshot(path)


def report(what: str, ours: float, motos: float) -> None:
    print(f"{what}: {ours:.3f} ms; moto: {motos:.3f} ms; {motos / ours:.1f}x as fast")


def main() -> None:
    stay_on_loopback()
    mocks: list[Callable[[], Any]] = [gluestore.mock_glue, mock_aws]
    kept = boto3.client("glue")
    report("A test that makes its client", *(median(lambda: whole_test(mock, None), 15) for mock in mocks))  # noqa: B023
    print(f"    boto3's share of ours: {statistics.median(share_of_boto3() for _ in range(15)):.0%}")
    report("The same with a client that is kept", *(median(lambda: whole_test(mock, kept), 15) for mock in mocks))  # noqa: B023
    report("Set-up and tear-down", *(median(lambda: start_and_stop(mock), 200) for mock in mocks))  # noqa: B023

    with contextlib.closing(gluestore.open()) as store, mock_aws():
        fill(store.client())
        fill(kept)
        name = {"DatabaseName": "lake", "Name": "t0"}
        ours = median(lambda: check(store.call("GetTable", **name)["Table"]["Name"] == "t0"), 20_000)
        report("GetTable", ours, median(lambda: check(kept.get_table(**name)["Table"]["Name"] == "t0"), 1_000))

    with tempfile.TemporaryDirectory() as folder:
        write_many(path := Path(folder, "many.snapshot"))
        began = time.perf_counter()
        with gluestore.mock_glue(snapshot=path) as store:
            loading = time.perf_counter() - began
            check(store.partitions("lake", "t0").count() == MANY)
        full = median(lambda: start_and_stop(lambda: gluestore.mock_glue(snapshot=path)), 200)
        empty = median(lambda: start_and_stop(gluestore.mock_glue), 200)
        print(
            f"Starting from {MANY:,} partitions: {full:.3f} ms, after {loading:.2f} s for the first; empty: {empty:.3f} ms"
        )


if __name__ == "__main__":
    main()
