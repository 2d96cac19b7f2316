"""TLS, reloading, sign-ins on several nodes, the feed, and PostgreSQL's own passwords and TLS."""

import contextlib
import http.client
import json
import os
import re
import signal
import ssl
import subprocess
import time
import urllib.parse
from pathlib import Path

import boto3
import botocore.auth
import botocore.awsrequest
import botocore.credentials
import gluestore
import postgres
import pytest
from conftest import PROGRAM, TARGET, serving

EXAMPLES = TARGET.parent / "examples"
ANALYST = ("analyst", "change-this-too")


def certificate(folder, name, host="IP:127.0.0.1"):
    files = [folder / f"{name}.crt", folder / f"{name}.key"]
    flags = ["-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", f"/CN={name}"]
    flags += ["-addext", f"subjectAltName={host}", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(
        [postgres.PROGRAMS / "openssl", "req", *flags, "-out", files[0], "-keyout", files[1]],
        check=True,
        capture_output=True,
    )
    return files


def run(*words, status=0, **variables):
    done = subprocess.run([PROGRAM, *words], env=os.environ | variables, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def request(url, path, form=None, key=None, root=None, **headers):
    address = urllib.parse.urlsplit(url).netloc
    tls = url.startswith("https") and ssl.create_default_context(cafile=root)
    connection = http.client.HTTPSConnection(address, context=tls) if tls else http.client.HTTPConnection(address)
    signed = botocore.awsrequest.AWSRequest(
        "GET", url + path, {name.replace("_", "-"): value for name, value in headers.items()}
    )
    if key:
        botocore.auth.SigV4Auth(botocore.credentials.Credentials(*key), "glue", "us-east-1").add_auth(signed)
    connection.request("POST" if form else "GET", path, form and urllib.parse.urlencode(form), dict(signed.headers))
    return connection.getresponse()


def sign_in(url, **more):
    return request(url, "/ui/sign-in", dict(zip(["key", "secret"], ANALYST, strict=True)), **more).getheader(
        "Set-Cookie"
    )


def eventually(check):
    for _ in range(600):
        with contextlib.suppress(ssl.SSLError):
            if check():
                return
        time.sleep(0.05)
    pytest.fail("it never came about")


@pytest.fixture(scope="module")
def database():
    with postgres.server() as running:
        yield running


def test_sighup_takes_new_keys_and_certificates_and_keeps_the_old_if_those_are_bad(tmp_path):
    (chain, key), new = certificate(tmp_path, "first"), certificate(tmp_path, "second")
    principals, text = tmp_path / "principals.json", (EXAMPLES / "principals.json").read_text()
    principals.write_text(text)
    with serving(tmp_path, "--auth", principals, "--tls-cert", chain, "--tls-key", key) as (server, url):
        glue = boto3.client(
            "glue", endpoint_url=url, verify=str(chain), aws_access_key_id="admin", aws_secret_access_key="change-this"
        )
        glue.create_database(DatabaseInput={"Name": "lake"})
        cookie = sign_in(url, root=chain)
        assert cookie.endswith("; Secure")

        principals.write_text("{")
        chain.write_text(new[0].read_text())
        key.write_text(new[1].read_text())
        server.send_signal(signal.SIGHUP)
        eventually(lambda: request(url, "/ui/", root=new[0], Cookie=cookie).status == 200)

        principals.write_text(text.replace(ANALYST[1], "another"))
        key.write_text("")
        server.send_signal(signal.SIGHUP)
        eventually(lambda: request(url, "/ui/", root=new[0], Cookie=cookie).status == 403)
        assert request(url, "/feed?after=0", root=new[0], key=ANALYST).status == 403
        assert request(url, "/feed?after=0", root=new[0], key=("analyst", "another")).status == 200


def test_behind_a_proxy_a_secret_needs_https(tmp_path):
    with serving(tmp_path, "--auth", EXAMPLES / "principals.json", "--trusted-proxy", "127.0.0.0/8") as (_, url):
        assert sign_in(url, X_Forwarded_Proto="https, http") is None
        assert b"password" not in request(url, "/ui/", X_Forwarded_Proto="http").read()
        assert sign_in(url, X_Forwarded_Proto="https").endswith("; Secure")


def test_two_nodes_share_a_sign_in_its_end_and_a_feed_with_the_callers_rights(database, tmp_path):
    store = f"{database.url}?schema=nodes"
    flags = ["--store", store, "--auth", EXAMPLES / "principals.json"]
    with (
        serving(tmp_path, *flags) as (first, one),
        serving(tmp_path, *flags) as (_, other),
        gluestore.open(store) as direct,
    ):
        cookie = sign_in(one)
        assert request(other, "/ui/", Cookie=cookie).status == 200
        assert request(other, "/ui/", Cookie=cookie.replace("=e", "=f", 1)).status == 403
        request(other, "/ui/sign-out", {"x": ""}, Cookie=cookie)
        assert request(one, "/ui/", Cookie=cookie).status == 403

        feed = request(one, "/feed?after=0&follow=true", key=ANALYST)
        direct.import_(EXAMPLES / "lake.json")
        line = feed.readline()
        assert b"events" in line and b"orders" not in line and b"raw" not in line
        direct.sql("DROP TABLE lake.orders")
        direct.sql("DROP TABLE lake.events")
        assert json.loads(feed.readline())["Commit"] == 3
        first.terminate()
        assert feed.read().strip() == b""
        resumed = request(other, f"/feed?after={json.loads(line)['Id']}", key=ANALYST)
        assert [json.loads(line)["Commit"] for line in resumed] == [3]
        assert [request(other, path, key=ANALYST).status for path in ("/feed", "/feed?after=9")] == [400, 400]


def test_metrics_say_how_far_the_backup_is_behind(tmp_path):
    def metrics():
        return dict(line.split() for line in request(url, "/metrics").read().decode().splitlines() if line[0] != "#")

    with serving(tmp_path, "--watch-backup", "saved") as (_, url):
        assert metrics()["gluestore_backup_up"] == "0"
        run("--store", tmp_path / "catalog.gluestore", "backup", tmp_path / "saved")
        assert metrics()["gluestore_backup_age_seconds"] == "0"
        boto3.client("glue", endpoint_url=url).create_database(DatabaseInput={"Name": "lake"})
        eventually(lambda: metrics()["gluestore_backup_age_seconds"] != "0")
        assert metrics()["gluestore_commit_duration_seconds_count"] == "1"


def test_passwords_and_sslmode_work_as_in_libpq(tmp_path):
    root, other = certificate(tmp_path, "server", "DNS:localhost"), certificate(tmp_path, "other")
    with postgres.server() as database:
        database.sql("CREATE ROLE app LOGIN PASSWORD 'p@ss/SECRET'; CREATE SCHEMA gluestore AUTHORIZATION app")
        database.sql("CREATE ROLE reader LOGIN PASSWORD 'r' IN ROLE pg_read_all_data")
        database.crash()
        for file in root:
            database.write(file.name, file.read_text())
        database.write("pg_hba.conf", "hostssl all all 127.0.0.1/32 scram-sha-256\n")
        database.start("ssl=on")
        url, password = f"postgres://app@127.0.0.1:{database.port}/postgres", {"PGPASSWORD": "p@ss/SECRET"}
        printed = [run("--store", url.replace("app", "app:p%40ss%2FSECRET"), "import", EXAMPLES / "lake.json")]
        (tmp_path / "passwords").write_text("*:1:*:*:wrong\n127.0.0.1:*:*:app:p@ss/SECRET\n")
        assert "lake" in run("--store", url, "ls", PGPASSFILE=str(tmp_path / "passwords"))
        assert "lake" in run("--store", url.replace("app", "reader:r"), "ls")
        for host, query, status in [
            ("localhost", f"sslmode=verify-full&sslrootcert={root[0]}", 0),
            ("127.0.0.1", f"sslmode=verify-ca&sslrootcert={root[0]}", 0),
            ("127.0.0.1", f"sslmode=verify-full&sslrootcert={root[0]}", 3),
            ("localhost", f"sslmode=require&sslrootcert={other[0]}", 3),
            ("localhost", "sslmode=disable", 3),
            ("localhost", "password=SECRET", 3),
            ("localhost", "SECRET=1", 2),
        ]:
            printed.append(run("--store", f"{url.replace('127.0.0.1', host)}?{query}", "ls", status=status, **password))
        printed.append(run("--help", GLUESTORE_STORE=url.replace("app", "app:SECRET")))
        assert "SECRET" not in "".join(printed)


def test_the_alerts_name_metrics_that_exist(tmp_path):
    with serving(tmp_path, "--watch-backup", "saved") as (_, url):
        run("--store", tmp_path / "catalog.gluestore", "backup", tmp_path / "saved")
        boto3.client("glue", endpoint_url=url).get_databases()
        served = set(re.findall(r"^gluestore_\w+", request(url, "/metrics").read().decode(), re.MULTILINE))
    named = set(re.findall(r"gluestore_\w+", Path(TARGET.parent, "deploy", "alerts.yml").read_text()))
    assert named and named <= served
