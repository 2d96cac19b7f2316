"""Backups in S3, which moto plays on loopback."""

import json
import subprocess

from conftest import PROGRAM, TARGET


def test_a_backup_in_s3_is_incremental_and_restores_any_commit(s3, tmp_path):
    def run(*words, status=0):
        done = subprocess.run([PROGRAM, *words], cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        return done.stdout

    place = "s3://backups/team a/catalog"
    run("import", TARGET.parent / "examples" / "lake.json")
    first = json.loads(run("backup", place, "--json"))
    run("rename", "raw", "landing")
    second = json.loads(run("backup", place, "--json", "--keep", "1"))
    assert 0 < second["BytesWritten"] < first["BytesWritten"]
    assert s3.list_objects_v2(Bucket="backups", Prefix="team a/catalog/generations/")["KeyCount"] == 1

    for commit in ["1", "2"]:
        run("backup", place, "--restore", f"at{commit}", "--at", commit)
        run("diff", commit, f"at{commit}", "--all")
    run("backup", "s3://no-such-bucket", status=3)
