"""PyIceberg, through its REST catalog and its Glue catalog on the same tables."""

import contextlib
import itertools
import json
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import boto3
import pyarrow as pa
import pytest
from conftest import PROGRAM, serving
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import CommitFailedException, NoSuchTableError, TableAlreadyExistsError
from pyiceberg.transforms import BucketTransform
from pyiceberg.types import LongType, StringType

IDS = pa.schema([("id", pa.int64())])


def catalogs(url, warehouse):
    settings = {"glue.endpoint": url, "glue.region": "us-east-1", "warehouse": warehouse.as_uri()}
    return RestCatalog("rest", uri=f"{url}/iceberg", warehouse="123456789012"), GlueCatalog("glue", **settings)


def ids(table, **scan):
    return sorted(table.scan(**scan).to_arrow()["id"].to_pylist())


def append(catalog, name, number):
    while True:
        with contextlib.suppress(CommitFailedException):
            return catalog.load_table(name).append(pa.table({"id": [number]}))


@pytest.mark.parametrize("order", [1, -1], ids=["rest first", "glue first"])
def test_each_protocol_goes_on_where_the_other_stopped(endpoint, tmp_path, order):
    one, other = catalogs(endpoint, tmp_path)[::order]
    one.create_namespace("lake", {"location": tmp_path.as_uri()})
    schema = pa.schema([("id", pa.int32()), ("user", pa.struct([("name", pa.string())])), ("note", pa.string())])
    one.create_table("lake.orders", schema).append(pa.Table.from_pylist([{"id": 1, "note": "first"}], schema))
    with pytest.raises(TableAlreadyExistsError):
        other.create_table("lake.orders", schema)

    table = other.load_table("lake.orders")
    first = table.current_snapshot().snapshot_id
    with table.update_schema() as update:
        update.update_column("id", LongType()).rename_column("note", "memo").add_column(("user", "city"), StringType())
    with one.load_table("lake.orders").update_spec() as update:
        update.add_field("id", BucketTransform(4))
    for number, catalog in [(2, other), (3, one)]:
        append(catalog, "lake.orders", number)
    one.load_table("lake.orders").manage_snapshots().create_tag(first, "start").commit()

    other.rename_table("lake.orders", "lake.sales")
    table = one.load_table("lake.sales")
    assert (ids(table), ids(table, snapshot_id=table.snapshot_by_name("start").snapshot_id)) == ([1, 2, 3], [1])
    assert table.scan("id = 1").to_arrow()["memo"].to_pylist() == ["first"]
    assert [snapshot.sequence_number for snapshot in table.snapshots()] == [1, 2, 3]
    assert one.list_tables("lake") == other.list_tables("lake") == [("lake", "sales")]
    columns = boto3.Session().client("glue").get_table(DatabaseName="lake", Name="sales")["Table"]
    assert [column["Type"] for column in columns["StorageDescriptor"]["Columns"][:2]] == [
        "bigint",
        "struct<name:string,city:string>",
    ]


@pytest.mark.parametrize("version", ["1", "2"])
def test_a_staged_table_appears_with_its_rows_and_a_purge_takes_its_files(endpoint, tmp_path, version):
    rest, glue = catalogs(endpoint, tmp_path)
    rest.create_namespace("lake", {"location": tmp_path.as_uri()})
    with rest.create_table_transaction("lake.t", IDS, properties={"format-version": version}) as transaction:
        transaction.append(pa.table({"id": [7]}))
        assert not rest.table_exists("lake.t")
    table = glue.load_table("lake.t")
    assert (ids(table), table.format_version) == ([7], int(version))
    assert ids(rest.register_table("lake.copy", table.metadata_location)) == [7]

    rest.drop_table("lake.copy")
    (tmp_path / "t" / "other.txt").write_text("not the table's")
    rest.purge_table("lake.t")
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["other.txt"]
    with pytest.raises(NoSuchTableError):
        glue.load_table("lake.t")


def test_eight_racing_writers_lose_no_row_and_history_has_each_commit(tmp_path):
    with serving(tmp_path, "--warehouse", "lake") as (_, url):
        writers = [catalog for _ in range(4) for catalog in catalogs(url, tmp_path / "lake")]
        writers[0].create_namespace("lake")
        writers[0].create_table("lake.t", IDS)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda n: [append(writers[n], "lake.t", 8 * turn + n) for turn in range(4)], range(8)))
        assert ids(writers[0].load_table("lake.t")) == list(range(32))

        def run(*words):
            return subprocess.run([PROGRAM, *words], cwd=tmp_path, capture_output=True, check=True).stdout

        assert len(run("log", "lake.t", "--json", "-n", "99").split(b'"Updated"')) == 33
        assert json.loads(run("show", "lake.t", "--json"))["Table"]["VersionId"] == "32"
        run("restore", "lake.t", "--to", "7")
        assert [len(ids(catalog.load_table("lake.t"))) for catalog in writers[:2]] == [5, 5]


def test_a_kill_in_the_midst_of_commits_leaves_every_table_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    names, acknowledged, numbers = [f"lake.t{n}" for n in range(4)], [], itertools.count()

    def write(catalog, name, stopped):
        try:
            for number in numbers:
                # Most of an append is the client's own work, so properties keep the server in a commit.
                for turn in range(10 if isinstance(catalog, RestCatalog) else 0):
                    catalog.load_table(name).transaction().set_properties(turn=f"{number}.{turn}").commit_transaction()
                append(catalog, name, number)
                acknowledged.append((name, number))
        except Exception:
            if not stopped.is_set():
                raise

    for kill in range(6):
        with serving(tmp_path, "--warehouse", "lake") as (process, url), ThreadPoolExecutor(4) as pool:
            rest, stopped = catalogs(url, tmp_path / "lake")[0], threading.Event()
            glue = GlueCatalog("glue", **{"glue.endpoint": url, "glue.max-retries": 0})
            rest.create_namespace_if_not_exists("lake")
            stored = {(name, n) for name in names for n in ids(rest.create_table_if_not_exists(name, IDS))}
            assert stored >= set(acknowledged)
            assert all(glue.load_table(name).metadata == rest.load_table(name).metadata for name in names)
            writers = [pool.submit(write, *pair, stopped) for pair in zip([rest, rest, rest, glue], names, strict=True)]
            time.sleep(0.5 + kill * 0.07)
            stopped.set()
            process.kill()
            for writer in writers:
                writer.result()
    assert acknowledged


def test_a_warehouse_in_s3(s3, tmp_path):
    with serving(tmp_path, "--warehouse", "s3://backups/team a") as (_, url):
        settings = {"s3.endpoint": s3.meta.endpoint_url, "s3.region": "us-east-1"}
        rest = RestCatalog("rest", uri=f"{url}/iceberg", **settings)
        rest.create_namespace("lake")
        rest.create_table("lake.t", IDS).append(pa.table({"id": [1]}))
        assert ids(GlueCatalog("glue", **settings, **{"glue.endpoint": url}).load_table("lake.t")) == [1]
        assert s3.list_objects_v2(Bucket="backups", Prefix="team a/lake/t/metadata/00001-")["KeyCount"] == 1
