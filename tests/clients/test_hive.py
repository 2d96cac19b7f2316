"""The Hive Metastore's protocol, through Thrift's own Python client and PyIceberg's. heavy_hive.py has Spark and a real metastore."""

import contextlib
import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import boto3
import pyarrow as pa
import pytest
from conftest import PROGRAM, serving
from hive_metastore import ttypes as hive
from metastore import columns, connect, partition, table
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.catalog.hive import HiveCatalog
from pyiceberg.exceptions import CommitFailedException
from thrift.Thrift import TApplicationException
from thrift.transport.TTransport import TFramedTransport


class Server:
    def __init__(self, stack, folder, *flags):
        self.folder, self.warehouse = folder, folder / "warehouse"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = probe.getsockname()
        self.uri = f"thrift://127.0.0.1:{self.address[1]}"
        self.process, self.url = stack.enter_context(
            serving(folder, "--hive", self.uri[9:], "--warehouse", self.warehouse, *flags)
        )
        self.hive = stack.enter_context(connect(self.uri))
        self.glue = boto3.Session().client("glue", endpoint_url=self.url)

    def run(self, *words):
        return subprocess.run([PROGRAM, *words], cwd=self.folder, check=True, stdout=subprocess.PIPE, text=True).stdout

    def folders(self):
        return sorted(str(path.relative_to(self.warehouse)) for path in self.warehouse.rglob("*"))


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda *flags: Server(stack, tmp_path, *flags)


@pytest.fixture
def server(start):
    server = start()
    server.hive.create_database(hive.Database("db", ownerName="me", ownerType=hive.PrincipalType.ROLE))
    return server


def test_each_protocol_keeps_what_only_the_other_knows(server):
    stored = {
        "Name": "t",
        "Description": "From Glue",
        "Parameters": {"classification": "csv"},
        "StorageDescriptor": {
            "Columns": [{"Name": "Id", "Type": "int", "Parameters": {"pii": "no"}}],
            "Location": "s3://b/t",
            "AdditionalLocations": ["s3://b/u"],
        },
    }
    server.glue.create_table(DatabaseName="db", TableInput=stored)
    shown = server.hive.get_table("@hive#DB", "T")
    assert (shown.tableType, shown.parameters["EXTERNAL"], shown.sd.cols) == (
        "EXTERNAL_TABLE",
        "TRUE",
        columns("id int"),
    )
    shown.sd.cols += columns("more string")
    shown.ownerType = hive.PrincipalType.GROUP
    server.hive.alter_table("db", "t", shown)
    altered = server.glue.get_table(DatabaseName="db", Name="t")["Table"]
    assert altered["Description"] == "From Glue"
    assert altered["Parameters"].keys() == {"classification", "transient_lastDdlTime"}
    assert altered["StorageDescriptor"]["Columns"] == [
        *stored["StorageDescriptor"]["Columns"],
        {"Name": "more", "Type": "string"},
    ]
    assert altered["StorageDescriptor"]["AdditionalLocations"] == ["s3://b/u"]

    server.glue.update_table(DatabaseName="db", TableInput=stored)
    server.glue.update_database(Name="db", DatabaseInput={"Name": "db", "Description": "new"})
    database = server.hive.get_database("db")
    assert (database.description, database.ownerName, database.ownerType) == ("new", "me", hive.PrincipalType.ROLE)
    assert server.hive.get_table("db", "t").ownerType == hive.PrincipalType.GROUP
    assert "Hive alter_table" in server.run("log", "db.t")


def test_partitions_by_filter_by_values_and_by_name(server):
    server.hive.create_table(table("t", "day date,n int,s string"))
    texts = ["a", "a.b/c", "it's", "x\\_y"]
    rows = [(f"2026-08-0{day}", str(n), text) for day in (1, 2) for n in (2, 10) for text in texts]
    assert server.hive.add_partitions([partition("t", *row) for row in rows]) == len(rows)
    with connect(server.uri, TFramedTransport) as framed:
        for expression, holds in [
            ('day = 2026-08-02 and 9 < n and "a" = s', lambda day, n, s: (day, n, s) == ("2026-08-02", "10", "a")),
            ('s like "a.*" or s = "it\'s"', lambda day, n, s: s != texts[3]),
            ('s like ".*x\\_.*"', lambda day, n, s: s == texts[3]),
        ]:
            found = framed.get_partitions_by_filter("db", "t", expression, -1)
            assert [tuple(each.values) for each in found] == [row for row in rows if holds(*row)]
        for text in texts:
            names = framed.get_partition_names_ps("db", "t", ["", "2", text], -1)
            assert [each.values[2] for each in framed.get_partitions_by_names("db", "t", names)] == [text] * 2
    assert server.hive.get_partitions_ps("db", "t", ["", "02"], -1) == []

    with pytest.raises(hive.AlreadyExistsException):
        server.hive.add_partitions([partition("t", "2026-08-03", "1", "a"), partition("t", *rows[0])])
    assert server.hive.get_num_partitions_by_filter("db", "t", "") == len(rows)
    wider = server.hive.get_table("db", "t")
    wider.sd.cols += columns("more string")
    server.hive.alter_table_with_cascade("db", "t", wider, True)
    assert {len(each.sd.cols) for each in server.hive.get_partitions("db", "t", -1)} == {2}


def test_only_folders_that_are_managed_and_its_own_are_moved_or_deleted(server, tmp_path):
    client, home = server.hive, server.warehouse / "db.db"
    client.create_table(table("t", "k string"))
    client.add_partitions([partition("t", "a"), partition("t", "b")])
    (home / "t/k=a/data").touch()
    renamed = client.get_table("db", "t")
    renamed.tableName = "u"
    client.alter_table("db", "t", renamed)
    client.rename_partition("db", "u", ["a"], partition("u", "c"))
    client.drop_partition("db", "u", ["b"], True)
    assert server.folders() == ["db.db", "db.db/u", "db.db/u/k=c", "db.db/u/k=c/data"]
    assert client.get_partition("db", "u", ["c"]).sd.location == f"file://{home}/u/k=c"

    for name in ("outside", "warehouse/external", "warehouse/shared/inner"):
        (tmp_path / name).mkdir(parents=True)
    (server.warehouse / "link").symlink_to(tmp_path / "outside")
    places = [
        "outside",
        "warehouse",
        "warehouse/link",
        "warehouse/db.db/../external",
        "warehouse/shared",
        "warehouse/db.db",
    ]
    client.create_table(table("reader", kind="EXTERNAL_TABLE", location=f"{server.warehouse}/shared/inner"))
    before = server.folders()
    for kind, place in [("EXTERNAL_TABLE", "warehouse/external")] + [("MANAGED_TABLE", place) for place in places]:
        client.create_table(table("doomed", kind=kind, location=f"file:{tmp_path}/{place}"))
        client.drop_table("db", "doomed", True)
    assert (tmp_path / "outside").exists()
    assert server.folders() == before

    server.run("branch", "kept")
    renamed = client.get_table("db", "u")
    renamed.tableName = "v"
    client.alter_table("db", "u", renamed)
    assert client.get_table("db", "v").sd.location == f"file://{home}/u"
    with pytest.raises(hive.MetaException, match="the branch kept has the table too"):
        client.drop_table("db", "v", True)
    with pytest.raises(hive.InvalidOperationException, match="the branch kept has the table too"):
        client.drop_database("db", True, True)
    client.drop_table("db", "v", False)
    assert server.folders() == before
    server.run("branch", "kept", "--delete")
    client.create_table(table("u"))
    client.drop_database("db", True, True)
    assert server.folders() == ["external", "link", "shared", "shared/inner"]


def test_racing_iceberg_writers_on_two_servers_and_through_glue_lose_no_commit(server, start):
    rows, other = pa.table({"n": [1]}), start()
    waits = {"lock-check-min-wait-time": "0.01", "lock-check-max-wait-time": "0.05", "lock-check-retries": "1000"}
    HiveCatalog("h", uri=server.uri).create_table("db.t", rows.schema)

    def append(catalog):
        for _ in range(4):
            while True:
                with contextlib.suppress(CommitFailedException, hive.MetaException):
                    catalog.load_table("db.t").append(rows)
                    break

    catalogs = [HiveCatalog("h", uri=each.uri, **waits) for each in (server, other)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(append, [*catalogs, GlueCatalog("g", **{"glue.endpoint": server.url})]))
    assert catalogs[0].load_table("db.t").scan().count() == 12


def test_a_lock_waits_for_an_earlier_one_and_a_stale_commit_is_refused(server, start):
    other = start().hive
    request = hive.LockRequest([hive.LockComponent(3, 2, "db", "t")], None, "me", "here")
    first, second = server.hive.lock(request), other.lock(request)
    assert (first.state, second.state) == (hive.LockState.ACQUIRED, hive.LockState.WAITING)
    assert [lock.lockid for lock in other.show_locks(hive.ShowLocksRequest("db")).locks] == [
        first.lockid,
        second.lockid,
    ]
    server.hive.unlock(hive.UnlockRequest(first.lockid))
    assert other.check_lock(hive.CheckLockRequest(second.lockid)).state == hive.LockState.ACQUIRED
    with pytest.raises(hive.NoSuchLockException):
        other.heartbeat(hive.HeartbeatRequest(first.lockid))

    made = table("t")
    made.parameters["metadata_location"] = "1"
    other.create_table(made)
    expecting = hive.EnvironmentContext(
        {"expected_parameter_key": "metadata_location", "expected_parameter_value": "0"}
    )
    with pytest.raises(hive.MetaException, match="The table has been modified"):
        other.alter_table_with_environment_context("db", "t", made, expecting)
    made.parameters = {"metadata_location": "2", "previous_metadata_location": "0"}
    with pytest.raises(hive.MetaException, match="The table has been modified"):
        other.alter_table("db", "t", made)


def test_events_follow_the_log_of_one_branch(server, start):
    server.run("branch", "dev")
    client = start("--hive-branch", "dev").hive
    last = client.get_current_notificationEventId().eventId
    client.create_table(table("t", "k string"))
    server.hive.create_table(table("of_main"))
    client.add_partitions([partition("t", "a"), partition("t", "b")])
    client.drop_partition("db", "t", ["a"], False)
    events = client.get_next_notification(hive.NotificationEventRequest(last)).events
    assert [event.eventType for event in events] == ["CREATE_TABLE", "ADD_PARTITION", "DROP_PARTITION"]
    assert [json.loads(event.message)["partitions"] for event in events[1:]] == [[{"k": "a"}, {"k": "b"}], [{"k": "a"}]]
    assert client.get_next_notification(hive.NotificationEventRequest(events[0].eventId, 1)).events == events[1:2]
    assert client.get_current_notificationEventId().eventId == events[-1].eventId
    assert (client.get_all_tables("db"), server.hive.get_all_tables("db")) == (["t"], ["of_main"])


def test_under_auth_it_acts_as_its_principal(server, start, tmp_path):
    for name in ("open", "closed"):
        server.hive.create_table(table(name))
    arn = "arn:aws:iam::123456789012:role/spark"
    statements = [
        {"Effect": "Allow", "Action": ["glue:Get*", "glue:DeleteTable"], "Resource": "*"},
        {"Effect": "Deny", "Action": "glue:*", "Resource": "arn:aws:glue:*:*:table/db/closed"},
    ]
    principal = {
        "Arn": arn,
        "Keys": [{"AccessKeyId": "a", "SecretAccessKey": "b"}],
        "Policies": [{"Statement": statements}],
    }
    (tmp_path / "auth.json").write_text(json.dumps({"Principals": [principal]}))
    for flags in (["--hive", "127.0.0.1:0", "--auth", "auth.json"], ["--hive", "0.0.0.0:0"]):
        assert subprocess.call([PROGRAM, "serve", "--listen", "127.0.0.1:0", *flags], cwd=tmp_path, timeout=60) == 2
    client = start("--auth", "auth.json", "--hive-principal", arn).hive
    assert client.get_all_tables("db") == ["open"]
    assert [each.tableName for each in client.get_table_objects_by_name("db", ["open", "closed"])] == ["open"]
    events = client.get_next_notification(hive.NotificationEventRequest(0)).events
    assert [event.tableName for event in events] == [None, "open"]
    for refused in (
        lambda: client.get_table("db", "closed"),
        lambda: client.create_table(table("new")),
        lambda: client.drop_table("db", "open", True),
    ):
        with pytest.raises(hive.MetaException, match="not authorized"):
            refused()
    client.drop_table("db", "open", False)


def test_what_is_not_supported_says_so_and_what_is_no_message_ends_the_connection(server):
    with pytest.raises(TApplicationException) as refusal:
        server.hive.open_txns(hive.OpenTxnRequest(1, "me", "here"))
    assert refusal.value.type == TApplicationException.UNKNOWN_METHOD
    with pytest.raises(hive.MetaException, match="constraints"):
        server.hive.create_table_with_constraints(table("t"), [hive.SQLPrimaryKey("db", "t", "id")], [], [], [], [], [])
    with socket.create_connection(server.address) as web_page:
        web_page.sendall(b"POST / HTTP/1.1\r\n")
        assert web_page.recv(1) == b""
    assert server.hive.get_all_tables("db") == []
    server.process.terminate()
    assert server.process.wait() == 0


def test_a_pull_through_thrift_gives_the_same_catalog(server):
    server.hive.create_table(table("t", "n int", kind="EXTERNAL_TABLE", location="s3://b/t"))
    server.hive.add_partitions([partition("t", str(n)) for n in range(2500)])
    server.hive.create_function(hive.Function("f", "db", "F", "me", 1, 0, 1, [hive.ResourceUri(1, "s3://b/f.jar")]))
    data = hive.ColumnStatisticsData(longStats=hive.LongColumnStatsData(1, 9, 0, 5))
    about = hive.ColumnStatisticsDesc(True, "db", "t")
    server.hive.update_table_column_statistics(
        hive.ColumnStatistics(about, [hive.ColumnStatisticsObj("id", "bigint", data)])
    )
    for change in (
        lambda: server.hive.drop_partition("db", "t", ["7"], False),
        lambda: server.hive.drop_table("db", "t", False),
    ):
        server.run("--store", "mirror", "pull", "--endpoint", server.uri)
        assert server.run("--store", "mirror", "diff", "catalog.gluestore") == ""
        change()
    server.run("--store", "mirror", "pull", "--endpoint", server.uri)
    assert server.run("--store", "mirror", "sql", "SHOW TABLES IN db") == server.run("sql", "SHOW TABLES IN db")


def test_the_requests_of_later_versions_of_hive(server):
    client = server.hive
    assert client.get_catalogs().names == ["hive"]
    client.create_table_req(hive.CreateTableRequest(table("t", "k string", names="at timestamp")))
    client.create_table(table("u", kind="EXTERNAL_TABLE"))
    managed = 'hive_filter_field_tableName__ like "(?i).*" and hive_filter_field_tableType__ = "MANAGED_TABLE"'
    assert client.get_table_names_by_filter("@hive#db", managed, -1) == ["t"]
    assert (
        len(client.add_partitions_req(hive.AddPartitionsRequest("db", "t", [partition("t", "a")], False)).partitions)
        == 1
    )
    found = client.get_partitions_by_expr(hive.PartitionsByExprRequest("db", "t", b"\xff"))
    assert (len(found.partitions), found.hasUnknownPartitions) == (1, True)

    data = hive.ColumnStatisticsData(
        timestampStats=hive.TimestampColumnStatsData(hive.Timestamp(1), hive.Timestamp(9), 0, 2)
    )
    statistics = [hive.ColumnStatisticsObj("at", "timestamp", data)]
    client.update_table_column_statistics(hive.ColumnStatistics(hive.ColumnStatisticsDesc(True, "db", "t"), statistics))
    assert (
        client.get_table_statistics_req(hive.TableStatsRequest("db", "t", ["at"], engine="hive")).tableStats
        == statistics
    )
    [seen] = server.glue.get_column_statistics_for_table(DatabaseName="db", TableName="t", ColumnNames=["at"])[
        "ColumnStatisticsList"
    ]
    assert seen["StatisticsData"]["LongColumnStatisticsData"]["MaximumValue"] == 9

    with pytest.raises(hive.NoSuchObjectException, match="no catalog"):
        client.drop_database_req(hive.DropDatabaseRequest("db", "spark", False, True, True))
    client.drop_database_req(hive.DropDatabaseRequest("db", "hive", False, True, True))
    assert client.get_all_databases() == []


@pytest.mark.parametrize(
    "other", ["{home}/./t", "FILE://localhost{home}/t/../t", "{home}/%74", "{home}", "{home}/link", "{home}/t/out"]
)
def test_files_stay_however_another_table_reaches_them(server, other, tmp_path):
    home = server.warehouse / "db.db"
    server.hive.create_table(table("t"))
    (home / "link").symlink_to(home / "t")
    (home / "t/out").symlink_to(tmp_path.parent)
    server.hive.create_table(table("other", "k int", kind="EXTERNAL_TABLE", location="s3://b/other"))
    server.hive.add_partition(partition("other", "1", location=other.format(home=home)))
    server.hive.drop_table("db", "t", True)
    assert (home / "t/out").is_symlink()


def test_a_table_that_is_created_during_a_drop_keeps_its_files(server):
    server.hive.create_table(table("slow", "n int", kind="EXTERNAL_TABLE", location="/none"))
    server.hive.add_partitions([partition("slow", str(n), location=f"/none/{n}/x") for n in range(3000)])
    data = server.warehouse / "db.db/t/data"
    server.hive.create_table(table("t"))
    with connect(server.uri) as other, ThreadPoolExecutor() as pool:
        dropped = pool.submit(other.drop_table, "db", "t", True)
        while "t" in server.hive.get_all_tables("db"):
            pass
        server.hive.create_table(table("t"))
        data.touch()
        dropped.result()
    assert data.exists()


def test_a_managed_partition_is_not_dropped_or_renamed_if_its_rows_would_come_back(server):
    server.hive.create_table(table("t", "k string"))
    server.hive.add_partition(partition("t", "a"))
    (server.warehouse / "db.db/t/k=a/data").touch()
    server.run("branch", "dev")
    with pytest.raises(hive.MetaException, match="a branch uses them"):
        server.hive.drop_partition("db", "t", ["a"], True)
    with pytest.raises(hive.InvalidOperationException, match="a branch uses them"):
        server.hive.rename_partition("db", "t", ["a"], partition("t", "b"))
    assert server.hive.get_partition_names("db", "t", -1) == ["k=a"]
    server.hive.drop_partition("db", "t", ["a"], False)
    assert "db.db/t/k=a/data" in server.folders()


@pytest.mark.parametrize("scheme", ["", "file:", "file://"])
def test_a_restore_says_when_the_folder_of_a_managed_table_is_gone(server, scheme):
    server.hive.create_table(table("t", location=f"{scheme}{server.warehouse}/t"))
    server.hive.drop_table("db", "t", True)
    restore = [PROGRAM, "restore", "db.t", "--to", "2"]
    done = subprocess.run(restore, cwd=server.folder, check=True, capture_output=True, text=True)
    assert "the folder of db.t has been deleted or moved" in done.stderr
