#!/usr/bin/env python3
"""Benchmark a local AWS Glue Data Catalog server over Glue JSON 1.1.

One client sends a seeded workload, one request at a time, on a keep-alive connection, and
checks the answers. A sample is the time from sending a request to reading the last byte of its
reply, summed over the pages of a listing; the client's own JSON work is not counted. The data
goes into a new database and is left there. Exit status: 0 if every row is ok, 1 if any row is
WRONG (incorrect answer) or ERROR (refused or failed), 2 if the run could not start.
"""

from __future__ import annotations

import argparse
import datetime
import http.client
import ipaddress
import json
import math
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]
Key = tuple[str, str, int]  # dt, region, hour

HEADERS = {
    "Content-Type": "application/x-amz-json-1.1",
    "X-Amz-Date": "20250101T000000Z",
    "Authorization": "AWS4-HMAC-SHA256 Credential=test/20250101/us-east-1/glue/aws4_request, "
    "SignedHeaders=content-type;host;x-amz-date;x-amz-target, Signature=" + "0" * 64,
}
REGIONS = ("ap-south-1", "eu-west-1", "us-east-1", "us-west-2")
WORDS = ("user", "order", "event", "price", "device", "country", "status", "amount", "item")
TYPES = (
    "string",
    "string",
    "bigint",
    "int",
    "double",
    "boolean",
    "timestamp",
    "decimal(18,2)",
    "array<string>",
    "map<string,string>",
    "struct<id:bigint,name:string>",
)
PARTITION_KEYS = [{"Name": n, "Type": t} for n, t in (("dt", "date"), ("region", "string"), ("hour", "int"))]
PARQUET = "org.apache.hadoop.hive.ql.io.parquet"


class CallError(Exception):
    """The server refused a request, or the exchange failed."""


class Client:
    """A Glue client that accumulates its request count and time on the wire."""

    def __init__(self, endpoint: str, timeout: float) -> None:
        url = urlsplit(endpoint)
        host = "127.0.0.1" if url.hostname == "localhost" else url.hostname or ""
        try:
            loopback = ipaddress.ip_address(host).is_loopback
        except ValueError:
            loopback = False
        if url.scheme != "http" or not loopback:
            raise ValueError(f"endpoint must be http:// on a loopback address: {endpoint}")
        self.connection = http.client.HTTPConnection(host, url.port or 80, timeout=timeout)
        self.seconds = 0.0
        self.requests = 0

    def call(self, operation: str, **request: Any) -> Json:
        body = json.dumps(request, separators=(",", ":")).encode()
        headers = {**HEADERS, "X-Amz-Target": f"AWSGlue.{operation}"}
        try:
            start = time.perf_counter()
            self.connection.request("POST", "/", body, headers)
            response = self.connection.getresponse()
            raw = response.read()
            self.seconds += time.perf_counter() - start
            self.requests += 1
            if response.status != 200:
                text = " ".join(raw[:160].decode(errors="replace").split())
                raise CallError(f"HTTP {response.status}: {text}")
            return json.loads(raw or b"{}") or {}
        except (OSError, ValueError, http.client.HTTPException) as error:
            self.connection.close()
            raise CallError(repr(error)) from error

    def listing(self, operation: str, field: str, pick: Callable[[Json], Any], **request: Any) -> list[Any]:
        """Follow NextToken to the end and return pick(item) for every item, sorted."""
        found: list[Any] = []
        tokens: set[str] = set()
        while True:
            page = self.call(operation, **request)
            found += map(pick, page.get(field, []))
            if not (token := page.get("NextToken")):
                return sorted(found)
            if token in tokens:
                raise CallError("NextToken repeats")
            tokens.add(token)
            request["NextToken"] = token


@dataclass
class Result:
    operation: str
    status: str = "ok"
    samples: int = 0
    requests: int = 0  # per sample
    items: int | None = None  # length of the answer, where it is a list
    median_ms: float | None = None
    p99_ms: float | None = None  # nearest rank: the maximum, below 100 samples
    total_s: float = 0.0
    detail: str = ""


def measure(
    client: Client,
    name: str,
    inputs: Iterable[Any],
    action: Callable[[Any], Any],
    expect: Callable[[Any], Any] | None = None,
) -> Result:
    """Time action(x) for each input, and compare what it returns with expect(x)."""
    result, times = Result(name), []
    for value in inputs:
        client.seconds, client.requests = 0.0, 0
        try:
            got = action(value)
        except (CallError, KeyError, TypeError) as error:
            result.status, result.detail = "ERROR", f"{type(error).__name__}: {error}"
            break
        times.append(client.seconds * 1000)
        result.requests, result.items = client.requests, len(got) if isinstance(got, list) else None
        if expect and got != (want := expect(value)):
            shown = [f"{len(x)} items" if isinstance(x, list) else repr(x) for x in (got, want)]
            result.status = "WRONG"
            result.detail = (
                "right count, wrong items" if shown[0] == shown[1] else f"got {shown[0]}, expected {shown[1]}"
            )
    if times:
        result.samples, result.total_s = len(times), round(sum(times) / 1000, 3)
        result.median_ms = round(statistics.median(times), 3)
        result.p99_ms = round(sorted(times)[math.ceil(0.99 * len(times)) - 1], 3)
    return result


def make_table(rng: random.Random, name: str) -> Json:
    columns = [
        {
            "Name": f"{rng.choice(WORDS)}_{rng.choice(WORDS)}_{i}",
            "Type": rng.choice(TYPES),
            "Comment": " ".join(rng.choices(WORDS, k=4)),
        }
        for i in range(30)
    ]
    storage = {
        "Columns": columns,
        "Location": f"s3://lake/{name}",
        "Compressed": False,
        "InputFormat": f"{PARQUET}.MapredParquetInputFormat",
        "OutputFormat": f"{PARQUET}.MapredParquetOutputFormat",
        "SerdeInfo": {
            "SerializationLibrary": f"{PARQUET}.serde.ParquetHiveSerDe",
            "Parameters": {"serialization.format": "1"},
        },
    }
    return {
        "Name": name,
        "Owner": "etl",
        "TableType": "EXTERNAL_TABLE",
        "StorageDescriptor": storage,
        "PartitionKeys": PARTITION_KEYS,
        "Parameters": {"classification": "parquet", "EXTERNAL": "TRUE", "revision": "0"},
    }


def make_partition(rng: random.Random, storage: Json, key: Key) -> Json:
    location = "{}/dt={}/region={}/hour={}".format(storage["Location"], *key)
    return {
        "Values": [str(v) for v in key],
        "StorageDescriptor": {**storage, "Location": location},
        "Parameters": {"numRows": str(rng.randrange(10**7))},
    }


def day(number: int) -> str:
    return (datetime.date(2020, 1, 1) + datetime.timedelta(days=number)).isoformat()


def filters(days: int) -> list[tuple[str, str, Callable[[Key], bool]]]:
    """Name, Glue expression and equivalent predicate of each partition query."""
    first, mid, end, last = day(0), day(days // 2), day(days // 2 + 7), day(days - 1)
    return [
        ("leading =", f"dt = '{mid}'", lambda k: k[0] == mid),
        ("leading range", f"dt >= '{mid}' AND dt < '{end}'", lambda k: mid <= k[0] < end),
        ("non-leading =", "hour = 7", lambda k: k[2] == 7),
        ("IN/OR", f"dt IN ('{first}', '{mid}') OR dt = '{last}'", lambda k: k[0] in (first, mid, last)),
        ("LIKE prefix", "region LIKE 'eu-%'", lambda k: k[1].startswith("eu-")),
        ("int range", f"dt = '{mid}' AND hour > 9", lambda k: k[0] == mid and k[2] > 9),
    ]


def run(client: Client, args: argparse.Namespace) -> Iterable[Result]:
    rng, repeats = random.Random(args.seed), range(args.repeats)
    tables = [make_table(rng, f"table_{i:06}") for i in range(args.tables)]
    names, hot = [t["Name"] for t in tables], tables[0]
    db = {"DatabaseName": args.database}
    target = {**db, "TableName": hot["Name"]}

    yield measure(client, "CreateTable", tables, lambda t: client.call("CreateTable", TableInput=t, **db))
    yield measure(
        client,
        "GetTable",
        rng.choices(names, k=1000),
        lambda n: client.call("GetTable", Name=n, **db)["Table"]["Name"],
        lambda n: n,
    )
    yield measure(
        client,
        "GetTables all",
        repeats,
        lambda _: client.listing("GetTables", "TableList", lambda t: t["Name"], MaxResults=100, **db),
        lambda _: names,
    )

    revisions = list(range(args.versions + 1))
    yield measure(
        client,
        "UpdateTable",
        revisions[1:],
        lambda r: client.call(
            "UpdateTable", **db, TableInput={**hot, "Parameters": {**hot["Parameters"], "revision": str(r)}}
        ),
    )
    yield measure(
        client,
        "GetTableVersions all",
        repeats,
        lambda _: client.listing(
            "GetTableVersions",
            "TableVersions",
            lambda v: int(v["Table"]["Parameters"]["revision"]),
            MaxResults=100,
            **target,
        ),
        lambda _: revisions,
    )
    yield measure(
        client,
        "GetTableVersions first page",
        repeats,
        lambda _: len(client.call("GetTableVersions", MaxResults=100, **target)["TableVersions"]),
        lambda _: min(100, len(revisions)),
    )

    per_day = 24 * len(REGIONS)
    keys = [(day(i // per_day), REGIONS[i // 24 % len(REGIONS)], i % 24) for i in range(args.partitions)]
    batches = (
        [make_partition(rng, hot["StorageDescriptor"], k) for k in keys[i : i + 100]] for i in range(0, len(keys), 100)
    )
    yield measure(
        client,
        "BatchCreatePartition x100",
        batches,
        lambda b: client.call("BatchCreatePartition", PartitionInputList=b, **target).get("Errors") or None,
        lambda _: None,
    )
    for name, expression, matches in filters(math.ceil(len(keys) / per_day)):
        want = sorted([str(v) for v in k] for k in keys if matches(k))
        queries = [(expression, want)] * args.repeats
        yield measure(
            client,
            f"GetPartitions {name}",
            queries,
            lambda q: client.listing(
                "GetPartitions", "Partitions", lambda p: p["Values"], Expression=q[0], MaxResults=1000, **target
            ),
            lambda q: q[1],
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--endpoint", default="http://127.0.0.1:4566", help="loopback only")
    parser.add_argument("--database", default="wirebench", help="database to create")
    for option, default, text in (
        ("tables", 1000, "tables of 30 columns"),
        ("partitions", 10_000, "in one table"),
        ("versions", 1000, "updates of one table"),
        ("repeats", 5, "samples per listing"),
        ("seed", 1, "workload seed"),
        ("timeout", 300, "seconds per request"),
    ):
        parser.add_argument(f"--{option}", type=int, default=default, help=f"{text} ({default})")
    parser.add_argument("--json", action="store_true", help="print one JSON object per row")
    args = parser.parse_args()
    if min(args.tables, args.partitions, args.versions, args.repeats, args.timeout) < 1:
        parser.error("counts and the timeout must be at least 1")
    try:
        client = Client(args.endpoint, args.timeout)
        client.call("CreateDatabase", DatabaseInput={"Name": args.database})
    except (ValueError, CallError) as error:
        parser.exit(2, f"cannot start: {error}\n")

    row = "{:<30}{:>8}{:>9}{:>8}{:>12}{:>12}  {}"
    if not args.json:
        print(row.format("operation", "samples", "requests", "items", "median ms", "p99 ms", ""))
    failed = False
    for r in run(client, args):
        failed |= r.status != "ok"
        cells = ("-" if v is None else v for v in (r.items, r.median_ms, r.p99_ms))
        text = row.format(r.operation, r.samples, r.requests, *cells, f"{r.status} {r.detail}")
        print(json.dumps(asdict(r)) if args.json else text.rstrip(), flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
