"""A store in the Python process."""

import datetime
import json
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import gluestore
import pandas
import polars
import pyarrow
import pytest
from conftest import PROGRAM, TARGET

ROOT = TARGET.parent
LAKE = ROOT / "examples" / "lake.json"


@pytest.fixture
def store():
    with gluestore.open(snapshot=LAKE) as store:
        yield store


def names(view):
    return [database["Name"] for database in view.call("GetDatabases")["DatabaseList"]]


def code_of(call, *args, **named):
    with pytest.raises(gluestore.Error) as raised:
        call(*args, **named)
    return raised.value.code


def test_the_examples_in_the_docs_run(tmp_path, s3_in_process, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    for page in ("README.md", "docs/python.md"):
        blocks, scope = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL), {}
        assert blocks
        for block in blocks:
            exec(block, scope)  # noqa: S102


def test_the_programs_read_what_python_stored(tmp_path):
    path = tmp_path / "lake.gluestore"
    with gluestore.open(path) as store:
        assert store.import_(LAKE)["Commit"] == 1
        assert store.import_(LAKE)["Commit"] is None
        store.sql("ALTER TABLE lake.events ADD COLUMNS (source string)")
        printed = json.loads(
            subprocess.run([PROGRAM, "--store", path, "diff", "1", "--json"], capture_output=True, check=False).stdout
        )
        assert store.diff(1) == printed["Changes"] != []
    assert code_of(store.call, "GetDatabases") == "InvalidInputException"
    assert code_of(gluestore.open(path, read_only=True).call, "DeleteDatabase", Name="lake") == "AccessDeniedException"


def test_errors_have_codes_and_leave_no_file(store, tmp_path):
    with pytest.raises(gluestore.Error) as raised:
        store.call("GetDatabase", Name="none")
    assert str(pickle.loads(pickle.dumps(raised.value))) == "EntityNotFoundException: Database none not found."
    assert code_of(gluestore.open, LAKE) == "NotAStore"
    assert code_of(gluestore.open, tmp_path / "new", account="12") == "InvalidInputException"
    assert code_of(gluestore.open, tmp_path / "new", snapshot=LAKE) == "InvalidInputException"
    assert code_of(store.partitions, "lake", "none") == "EntityNotFoundException"
    assert code_of(store.partitions, "lake", "events", "dt >") == "InvalidInputException"
    assert code_of(store.crawl, tmp_path, database="empty") == "InvalidInputException"
    assert code_of(store.restore, "2001-01-01") == "InvalidInputException"
    assert list(tmp_path.iterdir()) == []


def test_call_takes_what_boto3_takes(store):
    when = datetime.datetime(2026, 8, 1, tzinfo=datetime.timezone.utc)
    store.call(
        "CreateTable", DatabaseName="lake", TableInput={"Name": "t", "LastAccessTime": when, "PartitionKeys": ()}
    )
    assert store.client().get_table(DatabaseName="lake", Name="t")["Table"]["LastAccessTime"] == when
    assert store.client("lakeformation").list_resources()["ResourceInfoList"] == []


def test_a_view_stays_at_its_commit_through_every_page(store):
    past = store.at()
    store.call("DeleteDatabase", Name="lake")
    pages = (
        past.client()
        .get_paginator("get_partitions")
        .paginate(DatabaseName="lake", TableName="events", PaginationConfig={"PageSize": 5})
    )
    assert [len(page["Partitions"]) for page in pages] == [5, 5, 2]
    assert (
        code_of(past.call, "DeleteDatabase", Name="raw")
        == code_of(past.sql, "DROP TABLE lake.events")
        == "AccessDeniedException"
    )
    assert past.sql("SHOW DATABASES")["Answers"] == store.at(1).sql("SHOW DATABASES")["Answers"]
    assert store.at(datetime.datetime.now()).commit == store.at(datetime.timedelta()).commit == 2
    assert store.restore(1, "lake") == {"Commit": 3}
    assert store.diff(past) == []
    assert [commit["Commit"] for commit in store.log("lake", "events", limit=2)] == [3, 2]


def test_a_transaction_is_one_commit_of_calls_clients_and_sql(store):
    glue = store.client()
    with store.transaction("load") as tx, ThreadPoolExecutor() as other:
        glue.create_database(DatabaseInput={"Name": "new"})
        for name in "abc":
            tx.sql(f"CREATE EXTERNAL TABLE new.{name} (id int) LOCATION 's3://b/{name}'")
            assert len(store.call("SearchTables", SearchText="new")["TableList"]) == "abc".index(name) + 1
        assert code_of(store.call, "CreateDatabase", DatabaseInput={"Name": "new"}) == "AlreadyExistsException"
        pages = glue.get_paginator("get_tables").paginate(DatabaseName="new", PaginationConfig={"PageSize": 2})
        assert [len(page["TableList"]) for page in pages] == [2, 1]
        assert "new" not in other.submit(names, store).result()
        assert code_of(store.import_, LAKE) == "InvalidInputException"
    assert (tx.committed, store.commit, store.log()[0]["Message"]) == (2, 2, "load")
    assert code_of(tx.call, "GetDatabases") == "InvalidInputException"


def test_a_block_that_raises_or_closes_stores_nothing(store):
    with pytest.raises(KeyError), store.transaction():
        store.call("DeleteDatabase", Name="lake")
        raise KeyError
    assert (names(store), store.commit) == (["lake", "raw"], 1)
    with pytest.raises(gluestore.Error, match="has ended"), store.transaction():
        store.close()


def test_a_writer_that_the_transaction_waits_for_gives_up():
    with gluestore.open(busy_timeout=0.05) as store, store.transaction(), ThreadPoolExecutor() as other:
        assert (
            other.submit(code_of, store.call, "CreateDatabase", DatabaseInput={"Name": "a"}).result()
            == "ThrottlingException"
        )


def test_threads_lose_no_update(store):
    def increment(_):
        while True:
            table = store.call("GetTable", DatabaseName="lake", Name="orders")["Table"]
            new = {"Name": "orders", "Retention": table["Retention"] + 1}
            try:
                return store.call("UpdateTable", DatabaseName="lake", TableInput=new, VersionId=table["VersionId"])
            except gluestore.Error as error:
                assert error.code == "ConcurrentModificationException"

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(increment, range(100)))
    assert store.call("GetTable", DatabaseName="lake", Name="orders")["Table"]["Retention"] == 100


def test_branches_merge_and_conflict(store):
    etl = store.branch("etl")
    for side, owner in ((etl, "theirs"), (store, "ours")):
        side.sql(f"ALTER TABLE lake.events SET TBLPROPERTIES ('team' = '{owner}')")
    with pytest.raises(gluestore.Error) as raised:
        store.merge("etl")
    assert (raised.value.code, len(raised.value.conflicts), store.commit) == ("ConflictException", 1, 3)
    assert store.merge(etl, prefer="theirs")["Commit"] == 4
    assert store.diff(etl) == []
    store.delete_branch("etl")
    assert [branch["Name"] for branch in store.branches()] == ["main"]


def test_an_audit_finds_drift(store):
    store.import_model()
    assert store.audit()["passed"]
    store.sql("ALTER TABLE lake.events CHANGE COLUMN customer_id customer_id string")
    report = store.audit()
    assert not report["passed"]
    assert "field-type-drift" in [finding["code"] for finding in report["findings"]]
    assert store.audit(LAKE)["passed"]


def test_stores_from_one_snapshot_are_apart_and_follow_its_file(store, tmp_path):
    path = tmp_path / "lake.snapshot"
    store.snapshot(path)
    first, second = gluestore.open(snapshot=path), gluestore.open(snapshot=path)
    first.call("DeleteDatabase", Name="lake")
    assert (names(first), names(second)) == (["raw"], ["lake", "raw"])
    first.snapshot(path)
    assert names(gluestore.open(snapshot=path)) == ["raw"]
    assert names(gluestore.open(snapshot=path, region="eu-west-1").fork()) == ["raw"]


def test_partitions_go_to_arrow_with_their_types(store):
    keys = [
        {"Name": name, "Type": kind}
        for name, kind in {"dt": "date", "n": "int", "at": "timestamp", "location": "string"}.items()
    ]
    store.call("CreateTable", DatabaseName="lake", TableInput={"Name": "t", "PartitionKeys": keys})
    values = [
        ["soon", "1e3", "noon", "__HIVE_DEFAULT_PARTITION__"],
        ["1969-12-31", "007", "2026-08-01 12:30:00.5", "x"],
    ]
    inputs = [{"Values": own, "Parameters": {"numRows": "5"}} for own in values]
    store.call("BatchCreatePartition", DatabaseName="lake", TableName="t", PartitionInputList=inputs)
    partitions = store.partitions("lake", "t")
    table = pyarrow.table(partitions)
    assert table.column_names == ["dt", "n", "at", "location", "Location_", "CreationTime", "Parameters"]
    assert [list(row.values())[:4] for row in table.to_pylist()] == [
        [None] * 4,
        [datetime.date(1969, 12, 31), 7, datetime.datetime(2026, 8, 1, 12, 30, 0, 500000), "x"],
    ]
    assert duckdb.sql("SELECT sum(n), max(Parameters['numRows']) FROM partitions").fetchall() == [(7, "5")]
    assert polars.DataFrame(store.partitions("lake", "t", typed=False))["n"].to_list() == ["1e3", "007"]
    assert len(pandas.DataFrame.from_arrow(store.partitions("lake", "t", "n > 100"))) == 0
    assert ([partition["Values"] for partition in partitions], partitions.count()) == (values, 2)


def test_ctrl_c_stops_an_import_that_would_never_end(store, tmp_path):
    # A shell starts a job in the background with it ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.mkfifo(pipe := tmp_path / "endless.json")

    def feed():
        with pytest.raises(BrokenPipeError), open(pipe, "w") as out:
            for nth in range(10**9):
                print(json.dumps({"Name": f"t{nth}", "DatabaseName": "lake", "TableType": "EXTERNAL_TABLE"}), file=out)
                if nth == 5000:
                    os.kill(os.getpid(), signal.SIGINT)

    feeding = threading.Thread(target=feed)
    feeding.start()
    with pytest.raises(KeyboardInterrupt):
        store.import_(pipe)
    feeding.join()
    assert (store.commit, names(store)) == (1, ["lake", "raw"])


def test_a_forked_child_is_refused_and_leaves_the_store_alone(tmp_path):
    script = """
import gluestore, os, sys
with gluestore.open(sys.argv[1]) as store:
    store.call("CreateDatabase", DatabaseInput={"Name": "before"})
    if not os.fork():
        try:
            store.call("GetDatabases")
        except gluestore.Error as error:
            print(error.code)
        gluestore.open(sys.argv[1]).call("CreateDatabase", DatabaseInput={"Name": "child"})
        sys.exit()
    os.wait()
    store.call("CreateDatabase", DatabaseInput={"Name": "later"})
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "store"]) == b"UsedAfterFork\n"
    assert names(gluestore.open(tmp_path / "store")) == ["before", "child", "later"]


def test_nothing_is_overwritten_or_passed_over_in_silence(store, tmp_path):
    gluestore.open(tmp_path / "other").close()
    assert code_of(store.snapshot, tmp_path / "other") == "InvalidInputException"
    assert (
        code_of(store.call, "GetPartitions", DatabaseName="lake", TableName="events", expression="")
        == "ValidationException"
    )
    store.label("first")
    with store.transaction() as tx:
        tx.sql("DROP TABLE lake.orders")
        assert [code_of(store.at), code_of(store.fork), code_of(store.on_branch("main").transaction().__enter__)] == [
            "InvalidInputException"
        ] * 3
    assert code_of(store.label, "first") == "AlreadyExistsException"
    store.branch("etl", "first").sql("DROP TABLE lake.events")
    assert store.at("etl").at().branch_name == "etl"


def test_a_crawl_that_was_cut_short_or_is_on_a_branch_ends(tmp_path):
    def wait_for_table(store):
        for _ in range(600):
            if store.call("GetCrawler", Name="c")["Crawler"]["State"] == "READY":
                return store.call("GetTable", DatabaseName="shop", Name="orders")
            time.sleep(0.05)
        pytest.fail("it never ended")

    data = ROOT / "examples" / "data"
    with gluestore.open(tmp_path / "store", data=data) as store:
        store.call(
            "CreateCrawler", Name="c", Role="r", DatabaseName="shop", Targets={"S3Targets": [{"Path": str(data)}]}
        )
        branch = store.branch("etl")
        with branch.transaction():
            branch.call("StartCrawler", Name="c")
        wait_for_table(branch)
        store.call("StartCrawler", Name="c")
        wait_for_table(store.fork())
    wait_for_table(gluestore.open(tmp_path / "store", data=data))


def test_ctrl_c_stops_a_write_that_waits_for_another_opening(tmp_path):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with (
        gluestore.open(tmp_path / "store", busy_timeout=600) as store,
        gluestore.open(tmp_path / "store") as other,
        other.transaction(),
    ):
        for write in (lambda: store.call("CreateDatabase", DatabaseInput={"Name": "a"}), lambda: store.branch("b")):
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
                write()


def test_a_child_keeps_no_lock_of_a_parent_that_died(tmp_path):
    script = """
import gluestore, os, sys
store = gluestore.open(sys.argv[1])
if not os.fork():
    print(flush=True)
    os._exit(len(sys.stdin.read()))
with store.transaction():
    os._exit(0)
"""
    with subprocess.Popen(
        [sys.executable, "-c", script, tmp_path / "store"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as parent:
        assert parent.stdout.readline() and parent.wait() == 0
        assert gluestore.open(tmp_path / "store").sql("CREATE DATABASE a")["Commit"] == 1


def test_deep_nesting_on_a_small_stack():
    script = """
import gluestore, threading
threading.stack_size(256 << 10)
definition = '{"type": "array", "items": ' * 120 + '"int"' + "}" * 120
def call():
    print(gluestore.open().call("CheckSchemaVersionValidity", DataFormat="AVRO", SchemaDefinition=definition)["Valid"])
threading.Thread(target=call).start()
"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"True\n"
