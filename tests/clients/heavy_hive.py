"""Spark on the Hive Metastore's protocol, and a real metastore as the reference. The script `heavy` runs it."""

import collections
import copy
import os
import random
import subprocess
import sys
from pathlib import Path

import boto3
import gluestore
import metastore
import pytest
from conftest import PROGRAM, serving
from hive_metastore import ttypes as hive
from metastore import columns, connect, partition, table
from pyspark.sql import SparkSession
from thrift.Thrift import TException


@pytest.fixture(scope="module")
def spark(gluestore_spark_settings):
    os.environ.update(JAVA_HOME=str(metastore.java().parents[1]), SPARK_LOCAL_IP="127.0.0.1")
    settings = {
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "1",
        "hive.exec.dynamic.partition.mode": "nonstrict",
    }
    session = SparkSession.builder.master("local[1]").config(map=gluestore_spark_settings | settings).getOrCreate()
    session.sql("CREATE DATABASE lake COMMENT 'Ours'")
    yield session
    session.stop()


def test_the_readmes_start_for_spark(tmp_path):
    blocks = (Path(__file__).parents[2] / "README.md").read_text().split("```")
    script = next(block for block in blocks if "spark-sql" in block).removeprefix("sh")
    path = os.pathsep.join([str(Path(PROGRAM).parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    own = {"PATH": path, "JAVA_HOME": str(metastore.java().parents[1]), "SPARK_LOCAL_IP": "127.0.0.1"}
    command = ["bash", "-ec", f"trap 'kill $!' EXIT {script}"]
    printed = subprocess.check_output(command, cwd=tmp_path, env=os.environ | own, text=True)
    assert '"Name": "numbers"' in printed
    assert list((tmp_path / "warehouse").rglob("*.parquet"))


def rows_of(spark, statement):
    return sorted(map(tuple, spark.sql(statement).collect()), key=str)


@pytest.mark.parametrize("form", ["USING parquet", "USING orc", "STORED AS PARQUET", "STORED AS TEXTFILE"])
def test_the_life_of_a_table(spark, form, gluestore_hive, gluestore_warehouse):
    def sql(statement):
        return rows_of(spark, statement)

    glue = boto3.Session().client("glue", endpoint_url=gluestore_hive.url)
    sql(f"CREATE TABLE lake.t (Id bigint) {form} PARTITIONED BY (day date, n int, s string)")
    sql(
        "INSERT INTO lake.t SELECT id, date_add(DATE '2026-08-01', int(id % 2)), int(id % 3) * 5, concat('a/', id % 2) FROM range(12)"
    )
    assert sql("SELECT id FROM lake.t WHERE day = DATE '2026-08-02' AND 7 < n AND s LIKE 'a%'") == [(11,), (5,)]
    assert sql("SELECT count(*) FROM lake.t WHERE 'a/0' < s AND n IN (0, 5)") == [(4,)]
    sql("INSERT OVERWRITE lake.t PARTITION (day = '2026-08-01', n = 0, s = 'a/0') VALUES (100)")
    sql("ALTER TABLE lake.t ADD COLUMNS (note string)")
    sql(
        "ALTER TABLE lake.t PARTITION (day = '2026-08-01', n = 0, s = 'a/0') RENAME TO PARTITION (day = '2026-09-01', n = 1, s = 'b')"
    )
    sql("ALTER TABLE lake.t DROP PARTITION (day = '2026-08-02')")
    sql("ALTER TABLE lake.t RENAME TO lake.u")
    left = [(10, 5, None), (100, 1, None), (2, 10, None), (4, 5, None), (8, 10, None)]
    assert sql("SELECT id, n, note FROM lake.u") == left

    glue.delete_partition(DatabaseName="lake", TableName="u", PartitionValues=["2026-09-01", "1", "b"])
    sql("MSCK REPAIR TABLE lake.u")
    sql("ANALYZE TABLE lake.u COMPUTE STATISTICS FOR ALL COLUMNS")
    sql("ANALYZE TABLE lake.u PARTITION (day, n, s) COMPUTE STATISTICS")
    sql("CREATE VIEW lake.v AS SELECT id, n, note FROM lake.u")
    assert sql("FROM lake.v") == left
    assert sql("SHOW VIEWS IN lake") == [("lake", "v", False)]
    seen = glue.get_table(DatabaseName="lake", Name="u")["Table"]
    assert [column["Name"] for column in seen["StorageDescriptor"]["Columns"]] == ["id", "note"]
    assert seen["Parameters"]["spark.sql.statistics.numRows"] == "5"
    assert len(glue.get_partitions(DatabaseName="lake", TableName="u")["Partitions"]) == 3
    sql("DROP VIEW lake.v")
    sql("DROP TABLE lake.u")
    assert sql("SHOW TABLES IN lake") == []
    assert list((gluestore_warehouse / "lake.db").iterdir()) == []


def test_functions_buckets_and_databases(spark):
    spark.sql("CREATE DATABASE other")
    spark.sql("ALTER DATABASE other SET DBPROPERTIES (a = 'b')")
    spark.sql("CREATE FUNCTION other.loud AS 'org.apache.hadoop.hive.ql.udf.generic.GenericUDFUpper'")
    assert rows_of(spark, "SELECT other.loud('a')") == [("A",)]
    assert not spark.catalog.functionExists("other.quiet")
    spark.range(4).write.bucketBy(2, "id").sortBy("id").saveAsTable("other.t")
    spark.range(3).write.mode("overwrite").saveAsTable("other.t")
    assert spark.table("other.t").count() == 3
    assert ("Properties", "((a,b))") in rows_of(spark, "DESCRIBE DATABASE EXTENDED other")
    spark.sql("DROP DATABASE other CASCADE")
    assert not spark.catalog.databaseExists("other")


def test_what_spark_writes_is_crawled_and_spark_reads_the_crawled_tables(spark, gluestore_hive, tmp_path):
    written = spark.sql(
        """SELECT id, 1.5BD AS price, current_date() AS day, TIMESTAMP '2026-08-01 09:30:00' AS at, array(named_struct('a', 1)) AS items,
        map('k', 0.5D) AS scores, X'00' AS bytes, 1Y AS tiny, concat('a/', id % 2) AS k FROM range(3)"""
    )
    for form in ("parquet", "orc"):
        written.write.partitionBy("k").format(form).save(str(tmp_path / "data" / form))
    written.select("id", "day").write.csv(str(tmp_path / "data" / "csv"), header=True)
    written.select("id", "k").write.json(str(tmp_path / "data" / "json"))
    with gluestore.open() as store:
        store.crawl(tmp_path / "data", database="crawled")
        for form in ("parquet", "orc"):
            found = store.call("GetTable", DatabaseName="crawled", Name=form)["Table"]
            found = found["StorageDescriptor"]["Columns"] + found["PartitionKeys"]
            assert [(column["Name"], column["Type"]) for column in found] == written.dtypes
    for words in (["crawl", "data", "--database", "crawled"], ["push", "--endpoint", gluestore_hive.url, "--yes"]):
        subprocess.run([PROGRAM, *words], cwd=tmp_path, check=True)
    for form in ("parquet", "orc"):
        assert spark.table(f"crawled.{form}").where("k = 'a/0'").collect() == written.where("k = 'a/0'").collect()


def random_call(chance):
    """A method with its arguments, among few enough names that they meet."""
    pick = chance.choice
    database, name = pick(["a", "a", "a", "A", "b"]), pick(["t", "t", "u", "T"])
    own, values = (database, name), [pick(["1", "2", "10"]), pick(["x", "y", "a b/c"])]
    named = f"n={values[0]}/s={values[1].replace('/', '%2F')}"
    home = {"database": database}

    def some_table(called):
        made = table(
            called,
            "n int,s string",
            kind=pick(["MANAGED_TABLE", "EXTERNAL_TABLE"]),
            names=pick(["id bigint", "Id bigint,b string"]),
            **home,
        )
        made.parameters["p"] = pick("12")
        made.sd.skewedInfo = pick([made.sd.skewedInfo, hive.SkewedInfo([made.sd.cols[0].name], [["1"], ["2"]], {})])
        return made

    def some_partition():
        made = partition(name, pick(["1", "2", "10"]), pick(["x", "y", "a b/c"]), **home)
        made.parameters["p"] = pick("12")
        return made

    def altered(client, to, cascades):
        made = client.get_table(*own)
        made.tableName, made.parameters["q"], made.sd.cols = to, "1", made.sd.cols[:1] + columns("b string,c int")
        return client.alter_table_with_cascade(*own, made, cascades)

    def altered_partition(client):
        made = client.get_partition(*own, values)
        made.parameters["q"] = "1"
        return client.alter_partitions(*own, [made])

    def renamed_partition(client, to):
        made = client.get_partition(*own, values)
        made.values = to
        return client.rename_partition(*own, values, made)

    function = hive.Function(name.lower(), database, pick("FG"), "me", 1, 0, 1, [hive.ResourceUri(1, "file:///f.jar")])
    statistics = hive.ColumnStatisticsObj(
        "id", "bigint", hive.ColumnStatisticsData(longStats=hive.LongColumnStatsData(1, 9, 0, 5))
    )
    parts, partial = [some_partition() for _ in range(pick([1, 2]))], [pick(["", value]) for value in values]
    return pick(
        [
            ("create_database", hive.Database(database, "d", None, {"p": "1"}, None, "me", 1)),
            ("get_database", database),
            ("get_databases", pick(["a*", "a|b", "c"])),
            ("drop_database", pick(["b", "c"]), True, pick([True, False])),
            *[("create_table", some_table(name))] * 3,
            ("get_table", *own),
            ("get_tables", database, pick(["*", "t*", "u|v"])),
            ("get_tables_by_type", database, ".*", "EXTERNAL_TABLE"),
            ("get_table_meta", "a|b", "*", []),
            ("get_table_objects_by_name_req", hive.GetTablesRequest("a", ["t", "u", "v"])),
            ("get_schema", *own),
            ("drop_table", database, "u", True),
            (altered, pick(["t", "u"]), pick([True, False])),
            ("add_partition", parts[0]),
            *[("add_partitions", parts)] * 2,
            ("add_partitions_req", hive.AddPartitionsRequest(database, name, parts[:1], True, True)),
            ("append_partition", *own, values),
            ("get_partition", *own, values[: pick([1, 2, 2])]),
            ("get_partition_by_name", *own, named),
            ("get_partitions", *own, -1),
            ("get_partition_names", *own, -1),
            ("get_partitions_ps_with_auth", *own, partial, -1, None, None),
            ("get_partition_names_ps", *own, partial, -1),
            ("get_partitions_by_names", *own, [named, "n=1/s=x"]),
            (
                "get_partitions_by_filter",
                *own,
                pick(["n > 1", 'n = 2 or s != "x"', 's like "a.*"', "z = 1", "n >"]),
                -1,
            ),
            (altered_partition,),
            (renamed_partition, parts[0].values),
            ("drop_partition", *own, values, True),
            (
                "drop_partitions_req",
                hive.DropPartitionsRequest(*own, hive.RequestPartsSpec([named]), True, pick([True, False])),
            ),
            ("create_function", function),
            ("alter_function", *own, function),
            ("get_function", *own),
            ("get_functions", database, "*"),
            ("drop_function", *own),
            (
                "update_table_column_statistics",
                hive.ColumnStatistics(hive.ColumnStatisticsDesc(True, *own), [statistics]),
            ),
            ("get_table_statistics_req", hive.TableStatsRequest(*own, ["id"], engine="hive")),
        ]
    )


# Times, what came after Hive 2, its own authorization, and the statistics that it keeps in parameters.
UNCOMPARED = {"createTime", "transient_lastDdlTime", "catName", "catalogName", "bitVectors", "privileges"}
UNCOMPARED |= {"numFiles", "totalSize", "COLUMN_STATS_ACCURATE"}


def leaves(value, warehouse, path=""):
    """The plain values in a reply, by their paths. A list of results counts in any order."""
    value = vars(value) if hasattr(value, "thrift_spec") else value
    if isinstance(value, list):
        if path in ("", "/tables", "/partitions"):
            value = sorted(
                value,
                key=lambda item: str(
                    [
                        item if isinstance(item, str) else getattr(item, name, "")
                        for name in ("values", "dbName", "tableName")
                    ]
                ),
            )
        value = {"length": len(value)} | dict(enumerate(value))
    if isinstance(value, dict):
        parts = (leaves(each, warehouse, f"{path}/{name}") for name, each in value.items() if name not in UNCOMPARED)
        return {name: leaf for part in parts for name, leaf in part.items()}
    if isinstance(value, str):
        value = value.replace("file:///", "file:/").replace(str(warehouse), "")
    # Hive echoes names in the case that they came in.
    return {path: value.lower() if path.endswith(("/dbName", "/tableName")) else value}


def outcome(client, warehouse, method, *arguments):
    try:
        arguments = copy.deepcopy(arguments)
        return leaves(
            method(client, *arguments) if callable(method) else getattr(client, method)(*arguments), warehouse
        )
    except TException as refusal:
        return {"raised": type(refusal).__name__}


# A method, and what gluestore and Hive raise. docs/hive.md explains each.
MEANT = {
    ("add_partitions", "MetaException", "AlreadyExistsException"),
    ("alter_function", "InvalidOperationException", "MetaException"),
    ("alter_function", "InvalidOperationException", "TApplicationException"),
    ("drop_database", "NoSuchObjectException", "MetaException"),
    ("get_partition_names", "NoSuchObjectException", "TApplicationException"),
    ("renamed_partition", None, "InvalidOperationException"),
    ("altered", None, "InvalidOperationException"),
}


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    with metastore.real(folder) as (_, uri):
        yield uri, folder / "warehouse"


@pytest.mark.parametrize("seed", range(int(os.environ.get("GLUESTORE_SEEDS", "4"))))
def test_random_calls_get_the_answers_of_a_real_metastore(reference, seed, tmp_path):
    chance, differences, done = random.Random(seed), {}, collections.Counter()
    with (
        gluestore.serve("--hive", "127.0.0.1:0", "--warehouse", tmp_path) as server,
        connect(server.hive_uri) as ours,
        connect(reference[0]) as theirs,
    ):
        sides, is_level = [(ours, tmp_path), (theirs, reference[1])], False
        for _ in range(1000):
            for client, _ in [] if is_level else sides:
                for name in set(client.get_all_databases()) - {"default"}:
                    client.drop_database(name, True, True)
            method, *arguments = random_call(chance)
            own, real = (outcome(client, folder, method, *arguments) for client, folder in sides)
            name, raised = getattr(method, "__name__", method), (own.get("raised"), real.get("raised"))
            done[raised[1] is None] += 1
            is_level = own == real or all(raised) or name.startswith("get_")
            if own != real and (name, *raised) not in MEANT:
                differing = [
                    (path, own.get(path), real.get(path)) for path in own | real if own.get(path) != real.get(path)
                ]
                differences.setdefault((name, *raised), f"{differing[:2]} for {str(arguments)[:100]}")
    assert not differences, "\n".join(f"{key}: {example}" for key, example in differences.items())
    assert min(done[True], done[False]) > 200


def test_a_pull_gives_the_tables_and_partitions_of_a_real_metastore(reference, tmp_path):
    with connect(reference[0]) as theirs:
        theirs.create_database(hive.Database("db", "Theirs", None, {}, None, "me", 1))
        theirs.create_table(table("big", "n int", kind="EXTERNAL_TABLE"))
        theirs.add_partitions([partition("big", str(n)) for n in range(1100)])
        for number in range(101):
            theirs.create_table(table(f"t{number}"))
        data = hive.ColumnStatisticsData(longStats=hive.LongColumnStatsData(1, 9, 0, 5))
        statistics = [hive.ColumnStatisticsObj("id", "bigint", data)]
        theirs.update_table_column_statistics(
            hive.ColumnStatistics(hive.ColumnStatisticsDesc(True, "db", "t0"), statistics)
        )
        pull = [PROGRAM, "pull", "--endpoint", reference[0], "--database", "db", "--statistics"]
        subprocess.run(pull, cwd=tmp_path, check=True)
        theirs.drop_table("db", "t1", True)
        subprocess.run(pull, cwd=tmp_path, check=True)
        with serving(tmp_path, "--hive", "127.0.0.1:9083"), connect("thrift://127.0.0.1:9083") as ours:
            names = theirs.get_all_tables("db")
            for call in [
                ("get_database", "db"),
                ("get_all_tables", "db"),
                ("get_table_objects_by_name", "db", names),
                ("get_partitions", "db", "big", -1),
                ("get_table_statistics_req", hive.TableStatsRequest("db", "t0", ["id"], engine="hive")),
            ]:
                assert outcome(ours, Path("/none"), *call) == outcome(theirs, Path("/none"), *call)
        theirs.drop_database("db", True, True)
