"""All features on one store, in a seeded random order, against a model.

Signed boto3, Thrift, PyIceberg, the Python binding and the programs take turns to write and to read, beside branches, crawls, a live
catalog, grants, pruning, compaction, backups and kills. GLUESTORE_SEEDS=20 runs more seeds, and GLUESTORE_SEED one of them.
"""

import collections
import contextlib
import functools
import itertools
import json
import os
import random
import subprocess
from pathlib import Path

import boto3
import gluestore
import postgres
import pyarrow as pa
import pyarrow.parquet
import pytest
from catalog_model import Conflict, Unclear, merged, named, parts, shown
from conftest import PROGRAM, serving
from hive_metastore import ttypes as hive
from metastore import connect, descriptor
from metastore import table as hive_table
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.types import LongType

SEEDS = (
    [int(os.environ["GLUESTORE_SEED"])]
    if "GLUESTORE_SEED" in os.environ
    else range(int(os.environ.get("GLUESTORE_SEEDS", "1")))
)
STEPS = 400
DATABASES = ["a", "b"]
NAMES = [f"{database}.{name}" for database in DATABASES for name in ["t", "u", "v", "w", "denied"]]
ADMIN, ANALYST, OTHER = (f"arn:aws:iam::123456789012:user/{name}" for name in ["admin", "analyst", "other"])
POLICIES = {
    ADMIN: [{"Effect": "Allow", "Action": "*", "Resource": "*"}],
    ANALYST: [
        {"Effect": "Allow", "Action": "glue:Get*", "Resource": "*"},
        {"Effect": "Deny", "Action": "*", "Resource": "arn:aws:glue:*:*:table/*/denied"},
    ],
}
TABLE_INPUT = ["Name", "Owner", "TableType", "StorageDescriptor", "PartitionKeys", "Parameters"]
SESSION = boto3.Session()


class Skip(Exception):
    """The step does not apply to the present state."""


def caller(client):
    """The same as `Store.call`."""
    methods = {operation: method for method, operation in client.meta.method_to_api_mapping.items()}
    return lambda operation, **request: getattr(client, methods[operation])(**request)


def glue_table(table, partitions):
    columns = table["StorageDescriptor"]["Columns"]
    return (
        {column["Name"]: column["Type"] for column in columns},
        {key: value for key, value in table.get("Parameters", {}).items() if key.startswith("key")},
        {partition["Values"][0] for partition in partitions},
    )


def read_with_glue(call):
    return {
        f"{database}.{table['Name']}": glue_table(
            table, call("GetPartitions", DatabaseName=database, TableName=table["Name"])["Partitions"]
        )
        for database in DATABASES
        for table in call("GetTables", DatabaseName=database)["TableList"]
    }


def write_with_glue(call, name, fact, value):
    database, name = name.split(".")
    where = {"DatabaseName": database, "TableName": name}
    if fact == "table" and value:
        storage = {"Columns": [{"Name": "id", "Type": "bigint"}], "Location": value}
        table = {"Name": name, "StorageDescriptor": storage, "PartitionKeys": [{"Name": "dt", "Type": "string"}]}
        return call("CreateTable", DatabaseName=database, TableInput=table)
    if fact == "table":
        return call("DeleteTable", DatabaseName=database, Name=name)
    old = call("GetTable", DatabaseName=database, Name=name)["Table"]
    table = {member: old[member] for member in TABLE_INPUT if member in old}
    kind, key = fact
    if kind == "partition" and value:
        storage = table["StorageDescriptor"] | {"Location": f"s3://data/{key}"}
        return call("CreatePartition", **where, PartitionInput={"Values": [key], "StorageDescriptor": storage})
    if kind == "partition":
        return call("DeletePartition", **where, PartitionValues=[key])
    if kind == "column":
        table["StorageDescriptor"]["Columns"].append({"Name": key, "Type": value})
    else:
        table.setdefault("Parameters", {})[key] = value
    return call("UpdateTable", DatabaseName=database, TableInput=table, VersionId=old["VersionId"])


def write_with_hive(client, name, fact, value):
    database, name = name.split(".")
    if fact == "table" and value:
        return client.create_table(hive_table(name, "dt string", database, "EXTERNAL_TABLE", location=value))
    if fact == "table":
        return client.drop_table(database, name, True)
    kind, key = fact
    if kind == "partition" and value:
        return client.add_partition(
            hive.Partition([key], database, name, 0, 0, descriptor(location=f"s3://data/{key}"), {})
        )
    if kind == "partition":
        return client.drop_partition(database, name, [key], True)
    table = client.get_table(database, name)
    if kind == "column":
        table.sd.cols.append(hive.FieldSchema(key, value))
    elif kind == "parameter":
        table.parameters[key] = value
    else:
        table.dbName, table.tableName = value.split(".")
    return client.alter_table(database, name, table)


def statement(name, fact, value):
    if fact == "table":
        create = f"CREATE EXTERNAL TABLE {name} (id bigint) PARTITIONED BY (dt string) LOCATION '{value}'"
        return create if value else f"DROP TABLE {name}"
    kind, key = fact
    return (
        f"ALTER TABLE {name} "
        + {
            "column": f"ADD COLUMNS ({key} {value})",
            "parameter": f"SET TBLPROPERTIES ('{key}' = '{value}')",
            "partition": f"ADD PARTITION (dt = '{key}') LOCATION 's3://data/{key}'"
            if value
            else f"DROP PARTITION (dt = '{key}')",
        }[kind]
    )


class Run:
    def __init__(self, seed, folder, place, live_url):
        self.random, self.folder, self.place = random.Random(seed), folder, place
        self.numbers, self.done, self.steps = itertools.count(1), collections.Counter(), []
        self.warehouse, self.files, self.path = folder / "warehouse", folder / "files", place("store")
        self.live_url, self.live_call = live_url, caller(SESSION.client("glue", endpoint_url=live_url))
        # The states of each branch by commit, what each last had in common with main, and the same for the live catalog.
        self.history, self.bases, self.live, self.live_base = {"main": {}}, {}, {}, {}
        # The commit at which each branch started, and at which a grant closed each table.
        self.starts, self.closed, self.doubtful = {}, {}, set()
        self.purged, self.labelled, self.crawled, self.saved = set(), set(), [], {}
        self.latest, self.horizon, self.main_horizon, self.rule = 0, 0, 0, None

        principals = [
            {
                "Arn": arn,
                "Keys": [{"AccessKeyId": arn.split("/")[1], "SecretAccessKey": "secret"}],
                "Policies": [{"Statement": statements}],
            }
            for arn, statements in POLICIES.items()
        ]
        (folder / "principals.json").write_text(json.dumps({"Principals": principals}))
        self.start()
        self.store.call("PutDataLakeSettings", DataLakeSettings=self.settings())
        for database in DATABASES:
            self.hive.create_database(hive.Database(database, ownerName="me"))
        self.run("push", "--yes", "--endpoint", live_url)
        self.record("main", {})

    def settings(self):
        settings = self.store.call("GetDataLakeSettings")["DataLakeSettings"]
        return settings | {"DataLakeAdmins": [{"DataLakePrincipalIdentifier": ADMIN}]}

    def start(self):
        self.open, address = contextlib.ExitStack(), f"127.0.0.1:{postgres.free_port()}"
        flags = ["--store", self.path, "--auth", "principals.json", "--warehouse", self.warehouse]
        self.process, url = self.open.enter_context(
            serving(self.folder, *flags, "--hive", address, "--hive-principal", ADMIN)
        )
        self.hive = self.open.enter_context(connect(address))
        self.store = self.open.enter_context(gluestore.open(self.path, warehouse=self.warehouse))

        @functools.cache
        def signed(branch, key="admin", service="glue"):
            keys = {"aws_access_key_id": key, "aws_secret_access_key": "secret"}
            return caller(SESSION.client(service, endpoint_url=f"{url}/branches/{branch}", **keys))

        @functools.cache
        def rest(branch):
            signing = {"rest.sigv4-enabled": "true", "rest.signing-name": "glue", "rest.signing-region": "us-east-1"}
            keys = {"client.access-key-id": "admin", "client.secret-access-key": "secret"}
            return RestCatalog("rest", uri=f"{url}/branches/{branch}/iceberg", **signing, **keys)

        self.signed, self.rest = signed, rest

    def run(self, *words, program="gluestore", status=0):
        done = subprocess.run(
            [Path(PROGRAM).with_name(program), *map(str, words)],
            cwd=self.folder,
            env=os.environ | {"GLUESTORE_STORE": self.path},
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == status, f"{words}: {done.stdout}{done.stderr}"
        return done.stdout

    def head(self, branch):
        return self.history[branch][max(self.history[branch])]

    def record(self, branch, state):
        commit = self.store.on_branch(branch).commit
        assert shown(self.history[branch].get(commit, state)) == shown(state), "a change made no commit"
        self.history[branch][commit], self.latest = state, max(self.latest, commit)

    def choose(self, choices):
        if not (choices := sorted(choices)):
            raise Skip
        return self.random.choice(choices)

    def note(self, *words):
        self.steps[-1] += " " + " ".join(map(str, words))

    def tables(self, state, *kinds):
        return [key for key, table in state.items() if table["kind"] in kinds and self.has_files(table)]

    def has_files(self, table):
        return not self.purged & set(table.get("commits", ()))

    def free_name(self, state):
        return self.choose(name for name in NAMES if named(state, name) is None)

    def kept(self, branch):
        return [commit for commit in self.history[branch] if self.is_kept(commit) or commit in self.labelled]

    def is_kept(self, commit):
        return commit >= (self.main_horizon if commit in self.history["main"] else self.horizon)

    def edit(self, state, new_name):
        """A random change of a table that is not Iceberg's: its name, the fact, the value, and the next state."""
        step, kind = next(self.numbers), self.random.choice(["table", "column", "parameter", "partition"] * 3 + [None])
        if kind == "table":
            table = {"name": new_name(state), "kind": "plain", "touched": step, ("column", "id"): "bigint"}
            return table["name"], "table", f"s3://data/table{step}", state | {step: table}
        key = self.choose(self.tables(state, "plain", "crawled"))
        table = state[key]
        if kind is None:
            return table["name"], "table", None, {other: state[other] for other in state if other != key}
        fact, value = {
            "column": (("column", f"c{step}"), "string"),
            "parameter": (("parameter", f"key{step % 2}"), str(step)),
            "partition": (("partition", f"p{step}"), True),
        }[kind]
        if kind == "partition" and self.random.random() < 0.3:
            fact, value = ("partition", self.choose(parts(table, "partition"))), None
        changed = {own: was for own, was in (table | {fact: value, "touched": step}).items() if was is not None}
        return table["name"], fact, value, state | {key: changed}

    def write(self, branch, state):
        *change, after = self.edit(state, self.free_name)
        client = self.choose(["boto3", "binding", "sql", *["hive"] * (branch == "main")])
        self.note(client, *change)
        if client == "boto3":
            write_with_glue(self.signed(branch), *change)
        elif client == "hive":
            write_with_hive(self.hive, *change)
        elif client == "sql":
            self.run("--branch", branch, "sql", statement(*change))
        else:
            with self.store.on_branch(branch).transaction() as transaction:
                write_with_glue(transaction.call, *change)
        return after

    def iceberg(self, branch, state):
        step, rest = next(self.numbers), self.rest(branch)
        action = self.random.choice(["create", "create", "append", "append", "column", "parameter", "purge"])
        if action == "create":
            table = {"name": self.free_name(state), "kind": "iceberg", "touched": step, "commits": ((step, 0),)}
            self.note(action, table["name"])
            rest.create_table(table["name"], pa.schema([("id", pa.int64())]))
            return state | {step: table | {("column", "id"): "bigint"}}
        key = self.choose(self.tables(state, "iceberg"))
        table = state[key]
        self.note(action, table["name"])
        if action == "purge":
            rest.purge_table(table["name"])
            after = {other: state[other] for other in state if other != key}
            heads = [after if each == branch else self.head(each) for each in self.history]
            used = {commit for head in heads for other in head.values() for commit in other.get("commits", ())}
            self.purged |= set(table["commits"]) - used
            return after
        loaded, change = rest.load_table(table["name"]), {}
        if action == "append":
            loaded.append(pa.table({"id": [step]}))
        elif action == "column":
            loaded.update_schema().add_column(f"c{step}", LongType()).commit()
            change = {("column", f"c{step}"): "bigint"}
        else:
            loaded.transaction().set_properties(key0=str(step)).commit_transaction()
            change = {("parameter", "key0"): str(step)}
        commits = (*table["commits"], (step, action == "append"))
        return state | {key: table | change | {"touched": step, "commits": commits}}

    def crawl(self, branch, state):
        step, found = next(self.numbers), self.tables(state, "crawled")
        if len(found) > 1 or any(not state[key]["name"].startswith("a.") for key in found):
            raise Skip
        self.crawled.append(f"f{step}")
        (self.files / f"dt=f{step}").mkdir(parents=True)
        pyarrow.parquet.write_table(pa.table({"id": [step]}), self.files / f"dt=f{step}" / "0.parquet")
        if self.random.random() < 0.5:
            self.run("--branch", branch, "crawl", self.files, "--database", "a")
        else:
            self.store.on_branch(branch).crawl(self.files, database="a")
        table = state[found[0]] if found else {"name": "a.files", "kind": "crawled", ("column", "id"): "bigint"}
        partitions = {("partition", value): True for value in self.crawled}
        return state | {found[0] if found else step: table | partitions | {"touched": step}}

    def rename(self, branch, state):
        key, name = self.choose(state), self.free_name(state)
        old = state[key]
        client = self.choose(["command", "rest" if old["kind"] == "iceberg" else "hive"])
        self.note(client, old["name"], name)
        if client == "rest" and self.has_files(old):
            self.rest(branch).rename_table(old["name"], name)
        elif client == "hive" and branch == "main":
            write_with_hive(self.hive, old["name"], ("name", None), name)
        else:
            self.run("--branch", branch, "rename", old["name"], name)
        return state | {key: old | {"name": name, "touched": next(self.numbers)}}

    def restore(self, branch, state):
        commit = self.choose(self.kept(branch)[-20:])
        past = self.history[branch][commit]
        if self.random.random() < 0.3:
            self.note("all to", commit)
            self.store.on_branch(branch).restore(commit)
            return past
        key = self.choose(past)
        table = past[key]
        holder = named(state, table["name"])
        is_copy = holder != key and key in state
        if holder != key and holder in past:
            raise Skip
        if is_copy and self.closed.get(key, 0) > self.starts.get(branch, self.latest):
            raise Skip
        self.note(table["name"], "to", commit)
        self.run("--branch", branch, "restore", table["name"], "--to", commit)
        if is_copy:
            original, is_apart = key, not holder or (branch != "main" and key in self.closed)
            key = next(self.numbers) if is_apart else holder
            self.closed |= {key: self.latest + 1} if original in self.closed else {}
            self.doubtful |= {key} if original in self.doubtful else set()
        return {other: state[other] for other in state if other != holder} | {key: table}

    def revert(self, branch, state):
        commits = sorted(self.history[branch])[-8:]
        before, commit = self.choose(pair for pair in itertools.pairwise(commits) if all(map(self.is_kept, pair)))
        if shown(self.history[branch][before]) == shown(self.history[branch][commit]):
            raise Skip
        self.note(commit)
        try:
            after = merged(self.history[branch][commit], state, self.history[branch][before])
        except Unclear:
            raise Skip from None
        except Conflict:
            self.run("--branch", branch, "revert", commit, status=1)
            return state
        self.run("--branch", branch, "revert", commit)
        return after

    def branch(self, _branch, _state):
        if len(self.bases) >= 2:
            raise Skip
        name, commit = f"b{next(self.numbers)}", self.choose(self.kept("main")[-3:])
        self.note(name, "at", commit)
        self.store.branch(name, commit)
        self.history[name] = {own: state for own, state in self.history["main"].items() if own <= commit}
        self.bases[name], self.starts[name] = self.head(name), commit

    def merge(self, _branch, _state):
        branch, prefer = self.choose(self.bases), self.random.choice([None, None, None, "ours", "theirs"])
        target, source = self.random.sample([branch, "main"], 2)
        command = ["--branch", target, "merge", source, *([f"--{prefer}"] if prefer else [])]
        self.note(source, "into", target, prefer)
        try:
            after = merged(self.bases[branch], self.head(target), self.head(source), prefer)
        except Conflict:
            self.run(*command, status=1)
            self.done["conflict"] += 1
        except Unclear:
            self.note("(not tried)")
        else:
            self.run(*command)
            self.record(target, after)
            self.bases[branch] = self.head(source)
            self.done["clean merge"] += 1
            if self.random.random() < 0.8:
                return
        self.check_commit(target, max(self.history[target]))
        self.store.delete_branch(branch)
        del self.history[branch], self.bases[branch]

    def change_live(self, _branch, _state):
        *change, self.live = self.edit(self.live, lambda _: f"b.live{next(self.numbers)}")
        self.note(*change)
        write_with_glue(self.live_call, *change)

    def sync(self, _branch, _state):
        endpoint, ours = ["--endpoint", self.live_url], self.head("main")
        push = ["push", "--yes", "--prune", *endpoint]
        try:
            after = merged(self.live_base, ours, self.live)
        except (Conflict, Unclear) as outcome:
            self.note(type(outcome).__name__)
            if isinstance(outcome, Conflict):
                self.run("pull", *endpoint, status=1)
            self.run(*push, "--force")
        else:
            self.run("pull", *endpoint)
            self.record("main", ours := after)
            self.live_base = self.live
            self.done["clean pull"] += 1
            if self.random.random() < 0.3:
                return
            # Only --force may take a live Iceberg table back, or give its name to another table.
            pointers = [(table, ours.get(named(ours, table["name"]))) for table in self.live.values()]
            rewinds = any(
                new and new.get("commits", ())[: len(old["commits"])] != old["commits"]
                for old, new in pointers
                if "commits" in old
            )
            self.note("and push", "--force" * rewinds)
            self.run(*push, *["--force"] * rewinds)
        self.live = self.live_base = ours
        assert read_with_glue(self.live_call) == shown(ours)
        assert self.hive.get_database("a").ownerName == "me"

    def grant(self, _branch, _state):
        state = self.head("main")
        key = self.choose(state.keys() - self.closed.keys())
        database, name = state[key]["name"].split(".")
        self.note(database, name)
        self.signed("main", service="lakeformation")(
            "GrantPermissions",
            Principal={"DataLakePrincipalIdentifier": OTHER},
            Resource={"Table": {"DatabaseName": database, "Name": name}},
            Permissions=["SELECT"],
        )
        self.record("main", state)
        self.closed[key] = self.latest

    def label(self, _branch, _state):
        commit = self.choose(self.kept("main"))
        self.store.label(f"label{next(self.numbers)}", commit)
        self.labelled.add(commit)

    def retention(self, _branch, _state):
        self.rule = self.random.choice([None, 10, 30])
        self.note(self.rule)
        self.run("retention", *(["--keep-history", self.rule, "--apply"] if self.rule else ["--clear"]))

    def compact(self, _branch, _state):
        keep = self.random.choice([None, 5, 20])
        self.note(keep)
        self.run(*(["--keep-history", keep, "--keep-versions", 2] if keep else []), program="catalog-compact")
        self.record("main", self.head("main"))
        self.prune(keep)

    def prune(self, keep):
        if keep:
            self.horizon = max(self.horizon, self.latest + 1 - keep)
            self.main_horizon = max(self.main_horizon, sorted(self.history["main"])[-keep:][0])

    def backup(self, _branch, _state):
        self.run("backup", "backup")
        self.saved |= {commit: self.history["main"][commit] for commit in self.kept("main")[-3:]}
        commit, copy = self.choose(self.saved), self.folder / f"copy{next(self.numbers)}"
        self.note("and restore", commit)
        self.run("backup", "backup", "--restore", copy, "--at", commit)
        with gluestore.open(copy, read_only=True) as restored:
            assert read_with_glue(restored.call) == shown(self.saved[commit])

    def kill(self, _branch, _state):
        """Goes on with the same store, with its backup, or with a compacted copy."""
        way, new = self.random.choice(["same", "backup", "copy"]), self.place(f"store{next(self.numbers)}")
        self.note(way)
        self.process.kill()
        self.open.close()
        if way == "backup":
            self.run("backup", "backup")
            self.run("backup", "backup", "--restore", new)
        elif way == "copy":
            self.run("--into", new, program="catalog-compact")
        self.path = self.path if way == "same" else new
        self.start()
        self.run("verify")

    def check_commit(self, branch, commit):
        try:
            found = read_with_glue(self.store.on_branch(branch).at(commit).call)
        except gluestore.Error as error:
            assert "pruned" in error.message and commit not in self.kept(branch), f"commit {commit}: {error}"
        else:
            assert found == shown(self.history[branch][commit]), f"{branch} at commit {commit}"

    def read_with_hive(self):
        found = {}
        for database in DATABASES:
            for name in self.hive.get_all_tables(database):
                table = self.hive.get_table(database, name)
                found[f"{database}.{name}"] = (
                    {column.name: column.type for column in table.sd.cols},
                    {key: value for key, value in table.parameters.items() if key.startswith("key")},
                    {each.values[0] for each in self.hive.get_partitions(database, name, -1)},
                )
        return found

    def note_pruned_drops(self):
        """A table whose drop has been pruned may be taken for a closed one that has had its name."""
        states = self.history["main"]
        last = {key: (commit, table["name"]) for commit, state in states.items() for key, table in state.items()}
        names = {table["name"] for state in states.values() for key, table in state.items() if key in self.closed}
        self.doubtful |= {key for key, (commit, name) in last.items() if name in names and not self.is_kept(commit)}

    def check_analyst(self, branch, state, main):
        # On a branch too, a table is judged by the name that it has, or last had, on main.
        last = {key: table for past in self.history["main"].values() for key, table in past.items()}
        denied = self.closed.keys() | {key for key, table in last.items() if table["name"].endswith(".denied")}
        # One that main has never had is also closed by the grants on its name there.
        denied |= {key for key in state.keys() - last.keys() if named(main, state[key]["name"]) in self.closed}
        allowed = {key: table for key, table in state.items() if key not in denied and ".denied" not in table["name"]}
        found = read_with_glue(self.signed(branch, "analyst"))
        doubtful = {table["name"] for each in (state, main) for key, table in each.items() if key in self.doubtful}
        assert found == {name: table for name, table in shown(allowed).items() if name in found or name not in doubtful}

    def check(self):
        branch = self.choose(self.history)
        state, main = self.head(branch), self.head("main")
        assert self.store.on_branch(branch).commit == max(self.history[branch]), f"{branch} has an unexpected commit"
        reader = self.random.choice(["boto3", "analyst", "analyst", "hive", "rest", "past", "past"])
        self.note(f"; {reader} reads {branch}")
        if reader == "boto3":
            assert read_with_glue(self.signed(branch)) == shown(state)
        elif reader == "analyst":
            self.check_analyst(branch, state, main)
        elif reader == "hive":
            assert self.read_with_hive() == shown(main)
        elif reader == "rest":
            for table in (state[key] for key in self.tables(state, "iceberg")):
                rows = self.rest(branch).load_table(table["name"]).scan().to_arrow()["id"].to_pylist()
                assert sorted(rows) == [step for step, is_append in table["commits"] if is_append]
        else:
            self.check_commit(branch, self.choose(self.history[branch]))

    def step(self):
        action = self.random.choices(list(WEIGHTS), list(WEIGHTS.values()))[0]
        branch = self.choose(self.history)
        self.steps.append(f"{action.__name__} on {branch}:")
        try:
            after = action(self, branch, self.head(branch))
        except Skip:
            self.steps.pop()
            return
        self.done[action.__name__] += 1
        if after is not None:
            self.record(branch, after)
        self.prune(self.rule)
        self.note_pruned_drops()
        self.note({branch: max(commits) for branch, commits in self.history.items()})
        for branch in self.history:
            self.check_commit(branch, max(self.history[branch]))
        self.check()


WEIGHTS = {
    Run.write: 30,
    Run.iceberg: 12,
    Run.crawl: 4,
    Run.rename: 7,
    Run.restore: 5,
    Run.revert: 4,
    Run.branch: 6,
    Run.merge: 12,
    Run.change_live: 6,
    Run.sync: 7,
    Run.grant: 2,
    Run.label: 2,
    Run.retention: 2,
    Run.compact: 3,
    Run.backup: 2,
    Run.kill: 2,
}


@pytest.fixture(params=["file", "postgres"])
def place(request, tmp_path):
    """Gives the address of a store by its name."""
    if request.param == "file":
        yield lambda name: str(tmp_path / name)
    else:
        with postgres.server("fsync=off") as server:
            yield lambda name: f"{server.url}?schema={name}"


@pytest.mark.parametrize("seed", SEEDS)
def test_features_in_a_random_order_agree_with_a_model(seed, place, tmp_path, endpoint):
    run = Run(seed, tmp_path, place, endpoint)
    try:
        for _ in range(STEPS):
            run.step()
        run.run("verify")
    finally:
        run.open.close()
        print("\n".join(run.steps), run.done, sep="\n")
    assert run.done.keys() >= {action.__name__ for action in WEIGHTS} | {"clean merge", "clean pull"}
