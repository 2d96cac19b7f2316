"""Single faults of PostgreSQL that the random run in test_faults.py does not make."""

import contextlib
import itertools
import json
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import postgres
import pytest
import requests
from conftest import PROGRAM, serving
from test_faults import SYNCHRONOUS, Node, Proxy

WAITING = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


def run(url, *words):
    return subprocess.run([PROGRAM, "--store", url, *words], capture_output=True, text=True, check=False)


def url_of(*servers):
    return f"postgres://postgres@{','.join(f'127.0.0.1:{server.port}' for server in servers)}/postgres"


def put(node, text, operation="UpdateDatabase", name="db"):
    return node.call(operation, 120, Name=name, DatabaseInput={"Name": name, "Description": text})


def get(node):
    return node.call("GetDatabase", 120, Name="db")["Database"]["Description"]


def await_wait_for_standby(primary):
    while primary.sql(f"SELECT count(*) {WAITING}") == "0":
        time.sleep(0.05)


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


def start_nodes(stack, url, count):
    nodes = [Node(url) for _ in range(count)]
    for node in nodes:
        stack.callback(node.kill)
    assert put(nodes[0], "first", "CreateDatabase") == {}
    return nodes


def start_pair(stack):
    primary, standby = (stack.enter_context(postgres.server(SYNCHRONOUS, starts=starts)) for starts in (True, False))
    standby.follow(primary)
    return primary, standby


def test_a_cancelled_wait_for_the_standby_acknowledges_nothing(stack):
    primary, standby = start_pair(stack)
    [node] = start_nodes(stack, url_of(primary, standby), 1)
    standby.crash()
    answer = stack.enter_context(ThreadPoolExecutor()).submit(put, node, "second")
    await_wait_for_standby(primary)
    primary.sql(f"SELECT pg_cancel_backend(pid) {WAITING}")
    time.sleep(0.5)
    primary.crash()
    standby.start()
    standby.promote()
    assert answer.result() == {}
    assert get(node) == "second"


def test_a_node_that_saw_an_unacknowledged_commit_notices_that_it_is_lost(stack):
    primary, standby = start_pair(stack)
    writer, reader, other = start_nodes(stack, url_of(primary, standby), 3)
    standby.crash()
    answer = stack.enter_context(ThreadPoolExecutor()).submit(put, writer, "lost")
    await_wait_for_standby(primary)
    writer.process.send_signal(signal.SIGSTOP)
    primary.crash()
    primary.start(SYNCHRONOUS)
    assert get(reader) == "lost"
    primary.crash()
    standby.start()
    standby.promote()
    assert put(other, "kept") == {}
    writer.process.send_signal(signal.SIGCONT)
    assert answer.result() != {}
    assert put(writer, "", "CreateDatabase", "another") == {}
    assert get(reader) == "kept"


def test_compaction_stops_when_a_failover_brings_back_what_it_is_erasing(stack):
    primary, standby = (stack.enter_context(postgres.server(starts=starts)) for starts in (True, False))
    create = "CREATE DATABASE d; CREATE TABLE d.t (a int) PARTITIONED BY (p int); ALTER TABLE d.t ADD PARTITION (p=1)"
    assert run(primary.url, "sql", create).returncode == 0
    standby.follow(primary)
    standby.crash()
    for statement in ("DROP TABLE d.t", "CREATE DATABASE e"):
        assert run(primary.url, "sql", statement).returncode == 0
    steps = itertools.count(1)

    def fail_over_at_third_step(data):
        if b"'write' FOR UPDATE" in data and next(steps) == 3:
            primary.crash()
            standby.start()
            standby.promote()

    url = url_of(Proxy(primary.port, [], fail_over_at_third_step), standby)
    assert subprocess.call([Path(PROGRAM).with_name("catalog-compact"), url, "--keep-history", "1"]) != 0
    assert run(standby.url, "verify").returncode == 0
    assert run(standby.url, "sql", "SHOW PARTITIONS d.t").stdout.split()[-1] == "p=1"


def test_a_node_leaves_a_host_that_refuses_it_or_has_become_read_only(stack):
    primary, standby = (stack.enter_context(postgres.server(starts=starts)) for starts in (True, False))
    refusing = stack.enter_context(postgres.server())
    refusing.write("pg_hba.conf", "host all all all reject\n")
    refusing.run("pg_ctl", "reload", "-D", refusing.data)
    [node] = start_nodes(stack, url_of(refusing, primary, standby), 1)
    standby.follow(primary)
    standby.promote()
    primary.sql("ALTER SYSTEM SET default_transaction_read_only = on")
    primary.sql("SELECT pg_reload_conf()")
    time.sleep(0.5)
    assert any(put(node, "second") == {} for _ in range(2))
    assert "second" in run(standby.url, "ls", "--json").stdout


def test_a_certificate_that_is_its_own_authority(stack, tmp_path):
    server = stack.enter_context(postgres.server())
    for name in ("own", "other"):
        request = (
            f"req -x509 -nodes -subj /CN=db -addext subjectAltName=IP:127.0.0.1 -out {name}.crt -keyout {name}.key"
        )
        subprocess.run([postgres.PROGRAMS / "openssl", *request.split()], cwd=tmp_path, check=True, capture_output=True)
    for kind in ("crt", "key"):
        server.write(f"server.{kind}", (tmp_path / f"own.{kind}").read_text())
    server.crash()
    server.start("ssl=on")

    def connects(host, mode, root):
        url = f"postgres://postgres@{host}:{server.port}/postgres?sslmode={mode}&sslrootcert={tmp_path / root}"
        return run(url, "sql", "CREATE DATABASE IF NOT EXISTS d").returncode == 0

    assert connects("127.0.0.1", "verify-full", "own.crt")
    assert connects("localhost", "verify-ca", "own.crt")
    assert not connects("localhost", "verify-full", "own.crt")
    assert not connects("127.0.0.1", "require", "other.crt")


def test_prometheus_is_told_that_the_database_is_down(stack, tmp_path):
    server = stack.enter_context(postgres.server())
    key = {"AccessKeyId": "prometheus", "SecretAccessKey": "right"}
    policy = {"Statement": [{"Effect": "Allow", "Action": "gluestore:ReadMetrics", "Resource": "*"}]}
    principal = {"Arn": "arn:aws:iam::123456789012:user/prometheus", "Keys": [key], "Policies": [policy]}
    (tmp_path / "auth.json").write_text(json.dumps({"Principals": [principal]}))
    process, url = stack.enter_context(serving(tmp_path, "--store", server.url, "--auth", "auth.json"))
    stack.callback(process.kill)
    assert requests.get(f"{url}/metrics", auth=("prometheus", "wrong")).status_code == 403
    assert "gluestore_store_up 1" in requests.get(f"{url}/metrics", auth=("prometheus", "right")).text
    server.crash()
    assert "gluestore_store_up 0" in requests.get(f"{url}/metrics", auth=("prometheus", "right")).text


def test_a_copy_that_has_not_finished_is_no_store(stack, tmp_path):
    server, file = stack.enter_context(postgres.server()), tmp_path / "store"
    assert run(file, "sql", "CREATE DATABASE d").returncode == 0
    seen = []

    def look(data):
        if b"'write' FOR UPDATE" in data:
            seen.append(run(server.url, "ls").stderr)

    url = url_of(Proxy(server.port, [], look))
    subprocess.run([Path(PROGRAM).with_name("catalog-compact"), file, "--into", url], check=True)
    assert "has not finished" in seen[0]
    assert run(server.url, "ls", "d").returncode == 0


@pytest.mark.parametrize("command", ["import", "verify", "ls", "--store"])
@pytest.mark.parametrize("url", ["postgresql+psycopg://me:sekret@127.0.0.1:9/db", "host=127.0.0.1 password=sekret"])
def test_a_misplaced_url_shows_no_password(command, url, tmp_path):
    words = [command, url, "sql", "CREATE DATABASE d"] if command == "--store" else [command, url]
    done = subprocess.run([PROGRAM, *words], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode != 0
    assert "sekret" not in done.stdout + done.stderr + str(list(tmp_path.iterdir()))
