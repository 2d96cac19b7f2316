"""Run by the script `heavy`, and not with the other tests."""

import contextlib
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import boto3
import pytest
import trino
from conftest import TARGET
from pyiceberg.catalog.glue import GlueCatalog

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
def sql(endpoint, tmp_path):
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

    def run(statement):
        connection = trino.dbapi.connect(host="127.0.0.1", port=port, user="test", catalog="hive", max_attempts=1)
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


def test_trino_creates_fills_analyses_and_queries_a_partitioned_table(sql):
    sql("CREATE SCHEMA lake")
    sql("CREATE TABLE lake.events (id bigint, hr int) WITH (format = 'PARQUET', partitioned_by = ARRAY['hr'])")
    sql("INSERT INTO lake.events SELECT n, CAST(n % 12 AS int) FROM UNNEST(sequence(0, 119)) AS numbers(n)")
    assert sql("ANALYZE lake.events") == [[120]]
    assert sql("SELECT count(*), min(id) FROM lake.events WHERE hr IN (1, 5, 11)") == [[30, 1]]
    assert sql("SHOW STATS FOR lake.events")[0][-2:] == ["0", "119"]
    sql("DELETE FROM lake.events WHERE hr > 9")
    assert sql('SELECT count(*) FROM lake."events$partitions"') == [[10]]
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
