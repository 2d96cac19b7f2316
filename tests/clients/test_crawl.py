"""Crawls of what real programs write, in a folder and in an S3 that pages, throttles and fails."""

import datetime
import decimal
import http.client
import http.server
import itertools
import json
import os
import shutil
import subprocess
import threading
import time
from pathlib import Path

import deltalake
import duckdb
import fastavro
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.orc
import pyarrow.parquet
import pytest
from awswrangler import _data_types
from conftest import PROGRAM
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable

MOMENT = datetime.datetime(2026, 8, 1, 9, 30)
ROWS = pa.table(
    {
        "flag": [True, None, False],
        "tiny": pa.array([1, 2, 3], pa.int8()),
        "small": pa.array([1, 2, 3], pa.int16()),
        "number": pa.array([1, 2, 3], pa.int32()),
        "Id": [1, 2, 3],
        "ratio": pa.array([0.5, 1, 2], pa.float32()),
        "score": [0.5, None, 2],
        "price": pa.array([decimal.Decimal("1.50")] * 3, pa.decimal128(10, 2)),
        "name": ["a", 'b, "c"', "d\ne"],
        "blob": [b"\0", b"", None],
        "day": [MOMENT.date()] * 3,
        "at": [MOMENT] * 3,
        "tags": [["x"], [], None],
        "counts": pa.array([[("k", 1)]] * 3, pa.map_(pa.string(), pa.int64())),
        "nested": [{"items": [{"sku": "a", "n": 1}], "ok": True}] * 3,
        "region": ["eu", "us/east", None],
    }
)
FLAT = ROWS.select(["flag", "Id", "score", "name"])


def types_of(schema, without=()):
    """As awswrangler names them."""
    return [(f.name, _data_types.pyarrow2athena(f.type).replace(" ", "")) for f in schema if f.name not in without]


class Store:
    def __init__(self, folder):
        self.folder = folder

    def run(self, *words, status=0, program=PROGRAM):
        done = subprocess.run([program, *words], cwd=self.folder, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        return done.stdout

    def crawl(self, location, *flags):
        return json.loads(self.run("crawl", location, "--database", "db", "--json", *flags))

    def dump(self, *flags):
        return self.run(*flags, program=Path(PROGRAM).with_name("catalog-dump"))

    def table(self, name):
        return next(table for table in json.loads(self.dump())["TableList"] if table["Name"] == name)

    def columns(self, name):
        return [(column["Name"], column["Type"]) for column in self.table(name)["StorageDescriptor"]["Columns"]]

    def query(self, sql, replace=("", "")):
        connection = duckdb.connect(config={"autoinstall_known_extensions": False})
        for statement in self.dump("--format", "duckdb").replace(*replace).split(";\n"):
            # DuckDB downloads its readers of these formats.
            if "iceberg_scan" not in statement and "delta_scan" not in statement:
                connection.execute(statement)
        return connection.sql(sql).fetchall()


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def write_lake(lake):
    """Gives each table's columns as its writer reports them. Every table has three rows."""
    for name in ["arrow_csv", "arrow_orc", "avro", "duck_csv", "duck_json", "pandas_csv", "pandas_json"]:
        (lake / name).mkdir(parents=True)
    pa.dataset.write_dataset(
        ROWS, lake / "arrow", format="parquet", partitioning=["region"], partitioning_flavor="hive"
    )
    for codec, row in zip(["zlib", "snappy", "zstd"], range(3), strict=True):
        pa.orc.write_table(ROWS.slice(row, 1), lake / "arrow_orc" / f"part-{row}.orc", compression=codec)
    with pa.CompressedOutputStream(lake / "arrow_csv" / "x.csv.gz", "gzip") as out:
        pa.csv.write_csv(FLAT.drop_columns("name").rename_columns(["a", "b", "c"]), out)
    frame = FLAT.to_pandas()
    frame.to_csv(lake / "pandas_csv" / "x.csv.gz", index=False, sep=";", encoding="utf-8-sig")
    frame.to_json(lake / "pandas_json" / "x.json", orient="records", lines=True)
    frame.assign(year=[2025, 2026, 2026]).to_parquet(lake / "pandas", partition_cols=["year"])
    duck = duckdb.connect()
    duck.register("rows", ROWS)
    duck.execute(f"COPY rows TO '{lake}/duck' (FORMAT parquet, PARTITION_BY (Id), WRITE_PARTITION_COLUMNS)")
    duck.execute(f"COPY (SELECT Id, day, \"at\", score FROM rows) TO '{lake}/duck_csv/x.csv.zst' (DELIMITER '|')")
    duck.execute(f"COPY (SELECT Id, tags, nested FROM rows) TO '{lake}/duck_json/x.json' (FORMAT json, ARRAY)")
    fields = [{"name": "id", "type": "long"}, {"name": "on", "type": ["null", {"type": "int", "logicalType": "date"}]}]
    with open(lake / "avro" / "x.avro", "wb") as out:
        fastavro.writer(out, {"type": "record", "name": "r", "fields": fields}, [{"id": 1}] * 3, codec="deflate")
    return {
        "arrow": types_of(ROWS.schema, ["region"]),
        "arrow_csv": [("a", "boolean"), ("b", "bigint"), ("c", "double")],
        "arrow_orc": types_of(pa.orc.ORCFile(lake / "arrow_orc" / "part-0.orc").schema),
        "avro": [("id", "bigint"), ("on", "date")],
        "duck": types_of(duck.sql("FROM rows").arrow().schema, ["Id"]),
        "duck_csv": types_of(ROWS.select(["Id", "day", "at", "score"]).schema),
        "duck_json": types_of(ROWS.select(["Id", "tags", "nested"]).schema),
        "pandas": types_of(FLAT.schema),
        "pandas_csv": types_of(FLAT.schema),
        "pandas_json": types_of(FLAT.schema),
    }


def check_lake(store, report, wanted, replace=("", "")):
    assert {table["Name"]: table["Records"] for table in report["Tables"]} == dict.fromkeys(wanted, 3)
    for name, columns in wanted.items():
        assert store.columns(name) == columns, name
    readable = [name for name in wanted if name not in ("arrow_orc", "avro")]
    counts = " UNION ALL ".join(f"SELECT count(*) FROM db.{name}" for name in readable)
    assert store.query(counts, replace) == [(3,)] * len(readable)
    assert store.query("SELECT region FROM db.arrow ORDER BY Id", replace) == [("eu",), ("us/east",), (None,)]
    assert store.query("SELECT name FROM db.pandas_csv ORDER BY Id", replace) == [("a",), ('b, "c"',), ("d\ne",)]


def test_columns_and_rows_are_those_that_were_written(store, tmp_path):
    wanted = write_lake(tmp_path / "lake")
    check_lake(store, store.crawl("lake"), wanted)
    assert store.table("duck")["PartitionKeys"] == [{"Name": "Id", "Type": "bigint"}]


def test_schemas_are_widened_and_a_clash_names_both_files(store, tmp_path):
    files = [
        {"id": pa.array([1], pa.int32()), "n": pa.array([1], pa.uint8()), "v": [1], "s": [{"a": 1}], "z": [None]},
        {"ID": [2**40], "n": pa.array([1], pa.uint64()), "v": ["x"], "s": [{"b": 0.5}], "z": [True], "new": [0.5]},
    ]
    for day, columns in enumerate(files):
        (tmp_path / "t" / f"dt={day}").mkdir(parents=True)
        pa.parquet.write_table(pa.table(columns), tmp_path / "t" / f"dt={day}" / "x.parquet")
    [note] = store.crawl("t")["Notes"]
    assert '"v" is bigint in' in note and "dt=0/x.parquet" in note and "dt=1/x.parquet" in note
    types = ["bigint", "decimal(20,0)", "string", "struct<a:bigint,b:double>", "boolean", "double"]
    assert store.columns("t") == list(zip(["id", "n", "v", "s", "z", "new"], types, strict=True))
    assert store.query("SELECT id, v FROM db.t ORDER BY id") == [(1, "1"), (2**40, "x")]


def write_table_formats(lake, warehouse, **properties):
    rows = ROWS.drop_columns(["tiny", "small"])
    catalog = SqlCatalog("c", uri="sqlite://", warehouse=warehouse, **properties)
    catalog.create_namespace("n")
    table = catalog.create_table("n.ice", rows.schema, location=f"{warehouse}/ice")
    for _ in range(11):
        table.overwrite(rows) if table.current_snapshot() else table.append(rows)
    deltalake.write_deltalake(lake / "delta", FLAT, partition_by=["Id"])
    deltalake.write_deltalake(lake / "delta", rows, partition_by=["Id"], mode="overwrite", schema_mode="overwrite")
    return table, rows


def test_iceberg_and_delta_are_registered_by_their_metadata(store, tmp_path):
    lake = tmp_path / "lake"
    table, rows = write_table_formats(lake, lake.as_uri())
    assert [(own["Name"], own["Format"]) for own in store.crawl("lake")["Tables"]] == [
        ("delta", "delta"),
        ("ice", "iceberg"),
    ]
    assert (store.columns("ice"), store.columns("delta")) == (types_of(rows.schema), types_of(rows.schema, ["Id"]))
    assert (
        deltalake.DeltaTable(store.table("delta")["StorageDescriptor"]["Location"]).to_pyarrow_dataset().count_rows()
        == 3
    )

    table.append(rows)
    # After a checkpoint, the commits before it may be deleted.
    deltalake.write_deltalake(lake / "delta", rows, mode="append")
    deltalake.DeltaTable(lake / "delta").create_checkpoint()
    for commit in (lake / "delta" / "_delta_log").glob("0*.json"):
        commit.unlink()
    again = store.crawl("lake")
    assert [own["Outcome"] for own in again["Tables"]] == ["Unchanged", "Updated"] and not again["Notes"]
    pointer = store.table("ice")["Parameters"]["metadata_location"]
    assert pointer == table.metadata_location and StaticTable.from_metadata(pointer).scan().count() == 6

    # Once an engine commits through the catalog, a file that is lying there must not move the pointer.
    store.run("sql", "ALTER TABLE db.ice ADD COLUMN extra int", "--warehouse", lake)
    committed = store.table("ice")["Parameters"]["metadata_location"]
    shutil.copy(pointer.removeprefix("file://"), lake / "ice" / "metadata" / "00099-orphan.metadata.json")
    assert not store.crawl("lake")["Changed"] and store.table("ice")["Parameters"]["metadata_location"] == committed


class Unreliable(http.server.BaseHTTPRequestHandler):
    """Stands before moto. It gives pages of two keys, throttles some requests and cuts some replies short."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        server = self.server
        number, is_listing = next(server.numbers), "list-type" in self.path
        with server.lock:
            server.active += 1
            server.most_active = max(server.most_active, server.active)
            server.reads += self.command == "GET" and not is_listing
        time.sleep(0.02)
        upstream = http.client.HTTPConnection(server.upstream)
        upstream.request(self.command, self.path + "&max-keys=2" * is_listing, headers=dict(self.headers))
        reply = upstream.getresponse()
        status, headers, body = reply.status, reply.getheaders(), reply.read()
        refusal = server.refuse(self.path) or (503 if number % 7 == 3 else None)
        if refusal:
            status, body = refusal, b"<Error><Code>SlowDown</Code></Error>" * (self.command == "GET")
            headers = [("Content-Length", str(len(body)))]
        with server.lock:
            server.active -= 1
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.close_connection |= number % 11 == 5
        self.wfile.write(body[: len(body) // 2] if number % 11 == 5 else body)

    do_HEAD = do_GET


@pytest.fixture
def unreliable(s3, monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Unreliable) as server:
        server.upstream = os.environ["AWS_ENDPOINT_URL_S3"].removeprefix("http://")
        server.numbers, server.lock, server.refuse = itertools.count(), threading.Lock(), lambda _: None
        server.active = server.most_active = server.reads = 0
        server.socket.listen(128)
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def upload(s3, lake):
    for file in lake.rglob("*"):
        s3.put_object(
            Bucket="backups",
            Key=f"lake/{file.relative_to(lake)}" + "/" * file.is_dir(),
            Body=b"" if file.is_dir() else file.read_bytes(),
        )


def test_the_same_in_an_s3_that_pages_throttles_and_fails(store, s3, unreliable, tmp_path):
    lake, place = tmp_path / "lake", "s3://backups/lake"
    wanted = write_lake(lake)
    upload(s3, lake)
    # DuckDB downloads its reader of S3, so it reads the folder that was uploaded.
    check_lake(store, store.crawl(place), wanted, (place, str(lake)))
    assert unreliable.most_active > 4
    unreliable.reads = 0
    assert not store.crawl(place, "--prune")["Changed"] and unreliable.reads == 0

    for key in s3.list_objects_v2(Bucket="backups", Prefix="lake/pandas/year=2025")["Contents"]:
        s3.delete_object(Bucket="backups", Key=key["Key"])
    before = store.dump()
    unreliable.refuse = lambda path: "continuation-token" in path and "duck" in path and 400
    store.run("crawl", place, "--database", "db", "--prune", status=3)
    assert store.dump() == before
    unreliable.refuse = lambda path: "duck_csv" in path and 403
    partial = store.crawl(place, "--prune")
    assert (
        "nothing is removed" in partial["Notes"][0]
        and not partial["RemovedTables"]
        and not partial["PartitionsRemoved"]
    )
    unreliable.refuse = lambda _: None
    assert store.crawl(place, "--prune")["PartitionsRemoved"] == 1
    assert store.crawl(f"{place}/avro/x.avro", "--table", "one")["Tables"][0]["Records"] == 3


def test_table_formats_in_s3(store, s3, unreliable, tmp_path):
    endpoint = {"s3.endpoint": f"http://{unreliable.upstream}"}
    table, rows = write_table_formats(tmp_path / "lake", "s3://backups/lake", **endpoint)
    upload(s3, tmp_path / "lake")
    store.crawl("s3://backups")
    assert store.table("ice")["Parameters"]["metadata_location"] == table.metadata_location
    assert store.columns("delta") == types_of(rows.schema, ["Id"])
