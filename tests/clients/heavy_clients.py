"""Run by the script `heavy`, and not with the other tests."""

import contextlib
import functools
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import boto3
import gluestore
import pytest
import trino
from conftest import PROGRAM, TARGET
from pyiceberg.catalog.glue import GlueCatalog
from pyspark.sql import SparkSession

LAKE = TARGET.parent / "examples" / "lake.json"
CONDA = TARGET / "heavy-clients" / "conda"


def test_a_second_tofu_plan_is_empty(tmp_path):
    shutil.copy(Path(__file__).with_name("main.tf"), tmp_path)

    def tofu(*words):
        subprocess.run([CONDA / "bin" / "tofu", *words, "-no-color"], cwd=tmp_path, check=True)

    tofu("init", f"-plugin-dir={CONDA / 'plugins'}")
    tofu("apply", "-auto-approve")
    tofu("plan", "-detailed-exitcode")
    tofu("destroy", "-auto-approve")
    assert boto3.Session().client("glue").get_databases()["DatabaseList"] == []


@pytest.fixture
def hive_uri(tmp_path):
    with gluestore.serve("--hive", "127.0.0.1:0", "--warehouse", tmp_path / "warehouse") as server:
        yield server.hive_uri


@pytest.fixture
def sql(endpoint, hive_uri, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    home = CONDA / "opt" / "trino-server"
    for folder in ("etc/catalog", "plugin", "warehouse"):
        (tmp_path / folder).mkdir(parents=True)
    for plugin in ("hive", "iceberg"):
        (tmp_path / "plugin" / plugin).symlink_to(home / "plugin" / plugin)
    (tmp_path / "etc/catalog/iceberg.properties").write_text(
        f"connector.name=iceberg\niceberg.catalog.type=rest\niceberg.rest-catalog.uri={endpoint}/iceberg\n"
    )
    (tmp_path / "etc/config.properties").write_text(
        f"coordinator=true\nhttp-server.http.port={port}\ndiscovery.uri=http://127.0.0.1:{port}\n"
        "node.environment=test\nnode.bind-ip=127.0.0.1\nnode.internal-address=127.0.0.1\n"
    )
    glue = {
        "endpoint-url": endpoint,
        "region": "us-east-1",
        "aws-access-key": "test",
        "aws-secret-key": "test",
        "default-warehouse-dir": (tmp_path / "warehouse").as_uri(),
        "assume-canonical-partition-keys": "true",
    }
    (tmp_path / "etc/catalog/hive.properties").write_text(
        "connector.name=hive\nhive.metastore=glue\nhive.security=allow-all\n"
        + "".join(f"hive.metastore.glue.{name}={value}\n" for name, value in glue.items())
    )

    (tmp_path / "etc/catalog/metastore.properties").write_text(
        f"connector.name=hive\nhive.metastore.uri={hive_uri}\nhive.security=allow-all\n"
    )

    def run(statement, catalog="hive"):
        connection = trino.dbapi.connect(host="127.0.0.1", port=port, user="test", catalog=catalog, max_attempts=1)
        return connection.cursor().execute(statement).fetchall()

    java = next(CONDA.glob("**/jvm/bin/java"))
    options = [
        "-Xmx3G",
        "-XX:TieredStopAtLevel=1",
        "-Djdk.attach.allowAttachSelf=true",
        "-Dconfig=etc/config.properties",
    ]
    command = [java, *options, "-cp", f"{home}/lib{os.sep}*", "io.trino.server.TrinoServer"]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        try:
            for _ in range(300):
                assert process.poll() is None
                with contextlib.suppress(trino.exceptions.Error):
                    run("SELECT count(*) FROM system.runtime.nodes")
                    break
                time.sleep(1)
            yield run
        finally:
            process.kill()


@pytest.mark.parametrize("catalog", ["hive", "metastore"])
def test_trino_creates_fills_analyses_and_queries_a_partitioned_table(sql, catalog):
    sql = functools.partial(sql, catalog=catalog)
    sql("CREATE SCHEMA lake")
    sql("CREATE TABLE lake.events (id bigint, hr int) WITH (format = 'PARQUET', partitioned_by = ARRAY['hr'])")
    sql("INSERT INTO lake.events SELECT n, CAST(n % 12 AS int) FROM UNNEST(sequence(0, 119)) AS numbers(n)")
    assert sql("ANALYZE lake.events") == [[120]]
    assert sql("SELECT count(*), min(id) FROM lake.events WHERE hr IN (1, 5, 11)") == [[30, 1]]
    assert sql("SHOW STATS FOR lake.events")[0][-2:] == ["0", "119"]
    sql("DELETE FROM lake.events WHERE hr > 9")
    assert sql('SELECT count(*) FROM lake."events$partitions"') == [[10]]
    sql("CREATE VIEW lake.late AS SELECT * FROM lake.events WHERE hr = 9")
    assert sql("SELECT count(*) FROM lake.late") == [[10]]
    assert sql("SELECT table_name FROM information_schema.views WHERE table_schema = 'lake'") == [["late"]]
    sql("DROP VIEW lake.late")
    sql("DROP TABLE lake.events")
    assert sql("SHOW TABLES FROM lake") == []


def test_trino_reads_and_writes_through_iceberg_rest(sql, tmp_path):
    sql(f"CREATE SCHEMA iceberg.lake WITH (location = '{(tmp_path / 'warehouse').as_uri()}')")
    sql("CREATE TABLE iceberg.lake.t (id int, at date) WITH (partitioning = ARRAY['month(at)'])")
    sql("INSERT INTO iceberg.lake.t VALUES (1, DATE '2026-07-31'), (2, DATE '2026-08-01')")
    sql("ALTER TABLE iceberg.lake.t ADD COLUMN note varchar")
    sql("UPDATE iceberg.lake.t SET note = 'late' WHERE id = 2")
    sql("CREATE TABLE iceberg.lake.staged AS SELECT * FROM iceberg.lake.t WHERE note IS NOT NULL")
    sql("ALTER TABLE iceberg.lake.staged RENAME TO iceberg.lake.late")
    late = GlueCatalog("glue").load_table("lake.late")
    late.append(late.scan().to_arrow())
    assert sql("SELECT id, note FROM iceberg.lake.late") == [[2, "late"]] * 2
    sql("DROP TABLE iceberg.lake.t")
    assert sql("SHOW TABLES FROM iceberg.lake") == [["late"]]


def test_tofu_applies_a_dump_and_its_plan_and_state_read_back(tmp_path):
    def run(*words):
        return subprocess.run(words, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    run(PROGRAM, "import", LAKE)
    provider = Path(__file__).with_name("main.tf").read_text().split("\nresource ")[0]
    (tmp_path / "provider.tf").write_text(provider)
    run(Path(PROGRAM).with_name("catalog-dump"), "--format", "terraform", "-o", "lake.tf")
    tofu = CONDA / "bin" / "tofu"
    run(tofu, "init", f"-plugin-dir={CONDA / 'plugins'}")
    run(tofu, "plan", "-out", "plan")
    (tmp_path / "plan.json").write_text(run(tofu, "show", "-json", "plan"))
    run(tofu, "apply", "plan")
    for side in ("lake.tf", "plan.json", "terraform.tfstate"):
        run(PROGRAM, "diff", "main", side, "--breaking")
        assert "5 created" in run(PROGRAM, "--store", f"{side}.gluestore", "import", side)
    assert (
        len(boto3.Session().client("glue").get_partitions(DatabaseName="lake", TableName="events")["Partitions"]) == 12
    )


def test_spark_runs_a_dump_and_its_own_ddl_reads_back(tmp_path, monkeypatch):
    def run(*words):
        return subprocess.run(words, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    (tmp_path / "lake.sql").write_text(
        """CREATE DATABASE web;
        CREATE EXTERNAL TABLE web.hits (id int COMMENT 'it\\'s $\\{x}', s struct<a:array<int>>) COMMENT 'Hits' PARTITIONED BY (dt date)
            STORED AS PARQUET LOCATION '${root}/hits';
        ALTER TABLE web.hits ADD PARTITION (dt = '2026-08-01');
        CREATE EXTERNAL TABLE web.logs (a string) CLUSTERED BY (a) INTO 4 BUCKETS
            ROW FORMAT DELIMITED FIELDS TERMINATED BY '\\t' LOCATION '${root}/logs';
        CREATE TABLE web.source (Id LONG, k STRING) USING csv OPTIONS (header true) PARTITIONED BY (k) LOCATION '${root}/source'"""
    )
    run(PROGRAM, "import", "lake.sql", "--var", f"root={tmp_path.as_uri()}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAVA_HOME", str(next(CONDA.glob("**/jvm/bin/java")).parent.parent))
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    spark = (
        SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").enableHiveSupport().getOrCreate()
    )
    try:
        for statement in run(Path(PROGRAM).with_name("catalog-dump"), "--format", "spark").split(";\n")[:-1]:
            spark.sql(statement)
        assert spark.sql("SHOW PARTITIONS web.hits").first()[0] == "dt=2026-08-01"
        assert spark.table("web.hits").schema["id"].metadata["comment"] == "it's ${x}"
        assert spark.table("web.source").columns == ["Id", "k"]
        shown = [spark.sql(f"SHOW CREATE TABLE web.{name}").first()[0] for name in ("hits", "source")]
    finally:
        spark.stop()
    (tmp_path / "shown.sql").write_text(";\n".join(shown))
    run(PROGRAM, "--store", "copy", "import", "shown.sql")
    for name in ("hits", "source"):
        assert run(PROGRAM, "--store", "copy", "sql", f"DESCRIBE web.{name}") == run(
            PROGRAM, "sql", f"DESCRIBE web.{name}"
        )
