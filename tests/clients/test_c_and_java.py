"""The C interface, from C and from the Java example."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import boto3
import gluestore
import pytest
from conftest import PROGRAM, TARGET

LIBRARY = Path(PROGRAM).with_name("libgluestore_c.so")
JAVA = TARGET / "clients" / "conda" / "bin"


def test_a_c_program_gets_errors_for_bad_arguments(tmp_path):
    flags = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror", "-I", TARGET.parent / "bindings" / "c"]
    subprocess.run(["cc", *flags, Path(__file__).with_name("calls.c"), LIBRARY, "-o", tmp_path / "calls"], check=True)
    subprocess.run([tmp_path / "calls"], check=True)


def test_boto3_works_through_the_java_example(tmp_path):
    source, path = TARGET.parent / "examples" / "Emulator.java", tmp_path / "lake.gluestore"
    subprocess.run([JAVA / "javac", "-Xlint:all", "-Werror", "-d", tmp_path, source], check=True)
    command = [JAVA / "java", "--enable-native-access=ALL-UNNAMED", "-cp", tmp_path, "Emulator", LIBRARY, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as emulator:
        address = {"endpoint_url": emulator.stdout.readline().strip(), "region_name": "eu-west-1"}
        glue = boto3.client("glue", **address)
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda nth: glue.create_database(DatabaseInput={"Name": f"größe{nth}"}), range(20)))
        with pytest.raises(glue.exceptions.AlreadyExistsException):
            glue.create_database(DatabaseInput={"Name": "größe0"})
        assert boto3.client("lakeformation", **address).list_resources()["ResourceInfoList"] == []
    assert emulator.returncode == 0
    assert len(gluestore.open(path, region="eu-west-1").call("GetDatabases")["DatabaseList"]) == 20
