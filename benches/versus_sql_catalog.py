#!/usr/bin/env python3
"""Loads the same Iceberg tables through gluestore's REST catalog and through PyIceberg's SQLite catalog.

Usage: versus_sql_catalog.py [PROGRAM]
"""

import http.client
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

import pyarrow as pa
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog
from serving import serving

LOADS = 1000
SCHEMA = pa.schema([(f"column_{number}", pa.int64()) for number in range(20)])


def medians(loads: list[Callable[[], object]]) -> list[float]:
    """In microseconds. They take turns, so that a busy moment falls on each."""
    times: list[list[float]] = [[] for _ in loads]
    for _ in range(LOADS):
        for load, own in zip(loads, times, strict=True):
            began = time.perf_counter()
            load()
            own.append((time.perf_counter() - began) * 1e6)
    return [statistics.median(own) for own in times]


def fetch(connection: http.client.HTTPConnection, table: str) -> bytes:
    connection.request("GET", f"/iceberg/v1/namespaces/lake/tables/{table}")
    return connection.getresponse().read()


def compare(url: str, folder: str) -> None:
    rest = RestCatalog("rest", uri=f"{url}/iceberg")
    sqlite = SqlCatalog("sqlite", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}")
    for catalog in (rest, sqlite):
        catalog.create_namespace("lake")
    bare = http.client.HTTPConnection(url.removeprefix("http://"))
    print("| Snapshots | gluestore | SQLite catalog | Ratio | gluestore, bare HTTP |\n|--:|--:|--:|--:|--:|")
    for snapshots in (0, 10, 100):
        name = f"lake.t{snapshots}"
        table = rest.create_table(name, SCHEMA)
        for _ in range(snapshots):
            table.append(pa.Table.from_pylist([{"column_0": 1}], SCHEMA))
        sqlite.register_table(name, table.metadata_location)
        if rest.load_table(name).metadata != sqlite.load_table(name).metadata:
            sys.exit(f"the catalogs disagree on {name}")
        if table.metadata_location.encode() not in fetch(bare, f"t{snapshots}"):
            sys.exit(f"a wrong answer for {name}")
        through_pyiceberg = [partial(catalog.load_table, name) for catalog in (rest, sqlite)]
        ours, theirs, wire = medians([*through_pyiceberg, partial(fetch, bare, f"t{snapshots}")])
        print(f"| {snapshots} | {ours:,.0f} µs | {theirs:,.0f} µs | {theirs / ours:.2f}x | {wire:,.0f} µs |")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, serving("--store", f"{folder}/store", "--warehouse", folder) as url:
        compare(url, folder)


if __name__ == "__main__":
    main()
