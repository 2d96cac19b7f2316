"""A Thrift client, objects for it, and the real Hive Metastore that PySpark's jars hold."""

import contextlib
import importlib.util
import socket
import subprocess
import time
from pathlib import Path

from hive_metastore import ThriftHiveMetastore
from hive_metastore import ttypes as hive
from thrift.protocol.TBinaryProtocol import TBinaryProtocolAccelerated
from thrift.transport import TSocket, TTransport

CONDA = Path(__file__).resolve().parents[2] / "target" / "heavy-clients" / "conda"
TEXT = "org.apache.hadoop.mapred.TextInputFormat", "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat"


@contextlib.contextmanager
def connect(uri, transport=TTransport.TBufferedTransport):
    host, port = uri.removeprefix("thrift://").split(":")
    with contextlib.closing(transport(TSocket.TSocket(host, int(port)))) as stream:
        stream.open()
        yield ThriftHiveMetastore.Client(TBinaryProtocolAccelerated(stream))


def columns(text):
    return [hive.FieldSchema(*column.split()) for column in text.split(",") if column]


def descriptor(names="id bigint", location=None):
    serde = hive.SerDeInfo(None, "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe", {})
    return hive.StorageDescriptor(
        columns(names), location, *TEXT, False, -1, serde, [], [], {}, hive.SkewedInfo([], [], {}), False
    )


def table(name, keys="", database="db", kind="MANAGED_TABLE", **storage):
    parameters = {"EXTERNAL": "TRUE"} if kind == "EXTERNAL_TABLE" else {}
    return hive.Table(name, database, "me", 0, 0, 0, descriptor(**storage), columns(keys), parameters, tableType=kind)


def partition(name, *values, database="db", **storage):
    return hive.Partition(list(values), database, name, 0, 0, descriptor(**storage), {})


def java():
    return next(CONDA.glob("**/jvm/bin/java"))


@contextlib.contextmanager
def real(folder, *jars, **settings):
    """Gives its process and its address. It listens on every address, so it starts only where there is no network."""
    assert not Path("/proc/net/route").read_text().splitlines()[1:], "run this under tests/clients/offline"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {
        "javax.jdo.option.ConnectionURL": f"jdbc:derby:{folder}/derby;create=true",
        "hive.metastore.warehouse.dir": f"file:{folder}/warehouse",
        "datanucleus.schema.autoCreateAll": "true",
        "hive.metastore.schema.verification": "false",
        "hive.async.log.enabled": "false",
        "datanucleus.connectionPoolingType": "HikariCP",
        "hive.stats.autogather": "false",
    } | settings
    properties = "".join(
        f"<property><name>{name}</name><value>{value}</value></property>" for name, value in settings.items()
    )
    (folder / "hive-site.xml").write_text(f"<configuration>{properties}</configuration>")
    (folder / "log4j2.properties").write_text("rootLogger.level = off\n")
    (folder / "hive-log4j2.properties").write_text("rootLogger.level = off\n")
    own = Path(importlib.util.find_spec("pyspark").origin).with_name("jars")
    path = ":".join(map(str, [folder, own / "*", *jars]))
    command = [java(), "-cp", path, "org.apache.hadoop.hive.metastore.HiveMetaStore", "-p", str(port)]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            while True:
                assert process.poll() is None
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.01)
            yield process, f"thrift://127.0.0.1:{port}"
        finally:
            process.kill()
