"""Writes the fixture of a new format with the programs on PATH: `write.py tests/formats/N`.

It has every kind of object, some of it pruned, and the store is left as a kill leaves it, with a log.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
ROLE = "arn:aws:iam::123456789012:role/analyst"
ARN = "arn:aws:glue:us-east-1:123456789012:"
ANALYST = {"DataLakePrincipalIdentifier": ROLE}
EVENTS = {"DatabaseName": "lake", "TableName": "events"}
TYPED = {"DatabaseName": "lake", "TableName": "typed"}
FILTER = {"TableCatalogId": "123456789012", **EVENTS, "Name": "europe"}
SCHEMA = {"SchemaId": {"RegistryName": "shop", "SchemaName": "order"}}
FIRST_VERSION = {**SCHEMA, "SchemaVersionNumber": {"VersionNumber": 1}}
PARTITION = ["2026-08-01", "eu"]
STATISTICS = {
    "ColumnName": "customer_id",
    "ColumnType": "bigint",
    "AnalyzedTime": 1790000000,
    "StatisticsData": {"Type": "LONG", "LongColumnStatisticsData": {"NumberOfNulls": 1, "NumberOfDistinctValues": 7}},
}
OPTIMIZER = {"CatalogId": "123456789012", "DatabaseName": "lake", "TableName": "ice", "Type": "compaction"}
LOGIN = {"AuthenticationType": "BASIC", "BasicAuthenticationCredentials": {"Username": "app", "Password": "basic"}}
OF_HIVE = {"Database": {"Name": "hive", "HiveMetastore": {"OwnerName": "etl", "OwnerType": "ROLE"}}}
# A base belongs to an endpoint, and tests/suite/sync/upgrade.rs pulls from this one again.
ADDRESS = "127.0.0.1:45661"
KEY_TYPES = ["int", "decimal(9,2)", "date", "timestamp", "string"]


def avro(*fields):
    fields = [{"name": name, "type": "long", "default": 0} for name in fields]
    return json.dumps({"type": "record", "name": "Order", "fields": fields})


def connection(name):
    properties = {"JDBC_CONNECTION_URL": "jdbc:postgresql://db.example/shop", "USERNAME": "app", "PASSWORD": "example"}
    return {"ConnectionInput": {"Name": name, "ConnectionType": "JDBC", "ConnectionProperties": properties}}


def table(name, **members):
    return {"DatabaseName": "lake", "TableInput": {"Name": name, **members}}


def typed_partition(values, location):
    descriptor = {"Location": location, "Parameters": {"size": "007"}}
    times = {"LastAccessTime": 1790000000.25, "LastAnalyzedTime": 1790000001}
    return {"Values": values, "StorageDescriptor": descriptor, "Parameters": {"numRows": "12"}, **times}


COMMANDS_BEFORE = [
    "gluestore import lake.json -m 'the example'",
    "gluestore label first",
    "gluestore sql \"ALTER TABLE lake.events SET TBLPROPERTIES ('owner' = 'finance')\"",
    "gluestore rename raw.countries lake.countries",
    "gluestore sql 'DROP TABLE raw.access_logs'",
    "catalog-compact --keep-history 2",
    "gluestore restore raw.access_logs --to first",
    "gluestore retention --keep-history 1000 --keep-versions 100",
    "gluestore model import",
    "gluestore model allow lake.countries.region eu us",
    "gluestore sql 'ALTER TABLE lake.events ADD COLUMNS (coupon string)'",
    "gluestore audit --fail-on never",
    "gluestore model waive field-unmapped lake.events.coupon --reason 'On trial'",
    "gluestore audit lake.json --fail-on never",
    "gluestore deploy stack.yaml --stack site --parameter Logs=site-logs",
    "gluestore import lake.json --account 210987654321 --region eu-west-1",
    "gluestore key add alias/glue",
    f"echo '{json.dumps(OF_HIVE)}' | gluestore import -",
]
WRITES = [
    ("CreateTable", table("typed", PartitionKeys=[{"Name": f"k{n}", "Type": t} for n, t in enumerate(KEY_TYPES)])),
    (
        "BatchCreatePartition",
        {
            **TYPED,
            "PartitionInputList": [
                typed_partition(["-300", "-1.5", "2026-08-01", "2026-08-01 09:30:00", "é"], "s3://example-lake/a/"),
                typed_partition(["07", "1.50", "2026-8-2", "2026-08-02T09:30:00Z", " "], "s3://example-lake/b/"),
                {"Values": ["__HIVE_DEFAULT_PARTITION__", "0", "unknown", "never", "a/b"]},
            ],
        },
    ),
    ("CreateTable", table("recent", TableType="VIRTUAL_VIEW", ViewOriginalText="SELECT 1")),
    ("CreateTable", table("link", TargetTable={"DatabaseName": "lake", "Name": "events"})),
    ("CreateTable", table("ice", Parameters={"table_type": "ICEBERG", "metadata_location": "s3://example/0.json"})),
    ("CreatePartitionIndex", {**EVENTS, "PartitionIndex": {"IndexName": "by_region", "Keys": ["region"]}}),
    ("GetPartitionIndexes", EVENTS),
    ("UpdateColumnStatisticsForTable", {**EVENTS, "ColumnStatisticsList": [STATISTICS]}),
    (
        "UpdateColumnStatisticsForPartition",
        {**EVENTS, "PartitionValues": PARTITION, "ColumnStatisticsList": [STATISTICS]},
    ),
    ("DeletePartition", {**EVENTS, "PartitionValues": ["2026-08-02", "eu"]}),
    ("CreateUserDefinedFunction", {"DatabaseName": "lake", "FunctionInput": {"FunctionName": "f", "ClassName": "a.F"}}),
    ("TagResource", {"ResourceArn": ARN + "database/lake", "TagsToAdd": {"team": "data"}}),
    (
        "CreateConnection",
        {
            "ConnectionInput": {
                "Name": "crm",
                "ConnectionType": "SALESFORCE",
                "ConnectionProperties": {},
                "AuthenticationConfiguration": LOGIN,
            }
        },
    ),
    ("CreateConnection", {**connection("plain"), "Tags": {"tier": "1"}}),
    (
        "PutDataCatalogEncryptionSettings",
        {
            "DataCatalogEncryptionSettings": {
                "ConnectionPasswordEncryption": {"ReturnConnectionPasswordEncrypted": True, "AwsKmsKeyId": "alias/glue"}
            }
        },
    ),
    ("CreateConnection", connection("sealed")),
    (
        "CreateSecurityConfiguration",
        {"Name": "safe", "EncryptionConfiguration": {"S3Encryption": [{"S3EncryptionMode": "SSE-S3"}]}},
    ),
    (
        "PutResourcePolicy",
        {
            "PolicyInJson": json.dumps(
                {"Statement": [{"Effect": "Allow", "Principal": {"AWS": ROLE}, "Action": "glue:Get*", "Resource": "*"}]}
            )
        },
    ),
    ("PutDataLakeSettings", {"DataLakeSettings": {"DataLakeAdmins": [ANALYST]}}),
    ("RegisterResource", {"ResourceArn": "arn:aws:s3:::example-lake", "RoleArn": ROLE}),
    (
        "CreateDataCellsFilter",
        {"TableData": {**FILTER, "RowFilter": {"FilterExpression": "region = 'eu'"}, "ColumnNames": ["customer_id"]}},
    ),
    ("GrantPermissions", {"Principal": ANALYST, "Resource": {"DataCellsFilter": FILTER}, "Permissions": ["SELECT"]}),
    ("GrantPermissions", {"Principal": ANALYST, "Resource": {"Database": {"Name": "lake"}}, "Permissions": ["ALTER"]}),
    ("CreateRegistry", {"RegistryName": "shop"}),
    (
        "CreateSchema",
        {
            "RegistryId": {"RegistryName": "shop"},
            "SchemaName": "order",
            "DataFormat": "AVRO",
            "Compatibility": "BACKWARD",
            "SchemaDefinition": avro("id"),
        },
    ),
    ("RegisterSchemaVersion", {**SCHEMA, "SchemaDefinition": avro("id", "total")}),
    ("PutSchemaVersionMetadata", {**FIRST_VERSION, "MetadataKeyValue": {"MetadataKey": "k", "MetadataValue": "v"}}),
    ("CreateClassifier", {"JsonClassifier": {"Name": "lines", "JsonPath": "$[*]"}}),
    (
        "CreateJob",
        {"Name": "load", "Role": ROLE, "Command": {"Name": "glueetl", "ScriptLocation": "s3://example/a.py"}},
    ),
    (
        "CreateCrawler",
        {
            "Name": "scan",
            "Role": ROLE,
            "DatabaseName": "lake",
            "Schedule": "cron(0 3 * * ? *)",
            "Targets": {"S3Targets": [{"Path": "s3://example-lake/"}]},
        },
    ),
    ("CreateWorkflow", {"Name": "night", "DefaultRunProperties": {"day": "1"}}),
    ("CreateTrigger", {"Name": "go", "Type": "ON_DEMAND", "WorkflowName": "night", "Actions": [{"JobName": "load"}]}),
    (
        "CreateTrigger",
        {
            "Name": "then",
            "Type": "CONDITIONAL",
            "WorkflowName": "night",
            "StartOnCreation": True,
            "Predicate": {"Conditions": [{"LogicalOperator": "EQUALS", "JobName": "load", "State": "SUCCEEDED"}]},
            "Actions": [{"CrawlerName": "scan"}],
        },
    ),
    ("StartWorkflowRun", {"Name": "night"}),
    ("CreateTableOptimizer", {**OPTIMIZER, "TableOptimizerConfiguration": {"roleArn": ROLE, "enabled": True}}),
    ("CreateSession", {"Id": "notebook", "Role": ROLE, "Command": {"Name": "glueetl"}, "Tags": {"team": "data"}}),
    ("RunStatement", {"SessionId": "notebook", "Code": "print(1)"}),
    ("CreateDevEndpoint", {"EndpointName": "bench", "RoleArn": ROLE}),
    (
        "CreateMLTransform",
        {"Name": "twins", "Role": ROLE, "InputRecordTables": [EVENTS], "Parameters": {"TransformType": "FIND_MATCHES"}},
    ),
    ("CreateDatabase", {"DatabaseInput": {"Name": "last"}}),
]
COMMANDS_BESIDE_THE_SERVER = [
    f"gluestore --account 333333333333 pull --endpoint http://{ADDRESS}",
    "gluestore --account 333333333333 sql 'ALTER TABLE lake.events ADD COLUMNS (ours int)'",
    "gluestore branch merged",
    "gluestore --branch merged sql 'ALTER TABLE lake.countries ADD COLUMNS (merged int)'",
    "gluestore branch open merged",
    "gluestore sql 'CREATE DATABASE meanwhile'",
    "gluestore merge merged",
    "gluestore branch merged --delete",
    "gluestore --branch open rename lake.countries lake.nations",
    "gluestore --branch open sql \"ALTER TABLE lake.events DROP PARTITION (dt = '2026-08-01', region = 'eu')\"",
    "gluestore --branch open sql \"ALTER TABLE lake.events ADD PARTITION (dt = '2026-09-01', region = 'eu')\"",
]
READS = [
    ("GetDatabases", {}),
    *(("GetTables", {"DatabaseName": name}) for name in ["lake", "raw", "site_dev"]),
    ("GetTableVersions", EVENTS),
    ("GetPartitions", TYPED),
    ("GetPartitions", {**TYPED, "Expression": "k1 = 1.5"}),
    ("GetPartitions", {**EVENTS, "Expression": "region = 'eu'"}),
    ("GetPartitionIndexes", EVENTS),
    ("GetColumnStatisticsForTable", {**EVENTS, "ColumnNames": ["customer_id"]}),
    ("GetColumnStatisticsForPartition", {**EVENTS, "PartitionValues": PARTITION, "ColumnNames": ["customer_id"]}),
    ("GetUserDefinedFunctions", {"DatabaseName": "lake", "Pattern": ".*"}),
    *(("GetTags", {"ResourceArn": ARN + name}) for name in ["database/lake", "connection/plain"]),
    *((name, {}) for name in ["GetConnections", "GetDataCatalogEncryptionSettings", "GetSecurityConfigurations"]),
    *((name, {}) for name in ["GetResourcePolicy", "GetDataLakeSettings", "ListResources", "ListPermissions"]),
    ("GetDataCellsFilter", FILTER),
    ("ListRegistries", {}),
    *((name, SCHEMA) for name in ["GetSchema", "ListSchemaVersions"]),
    *((name, FIRST_VERSION) for name in ["GetSchemaVersion", "QuerySchemaVersionMetadata"]),
    *((name, {}) for name in ["GetClassifiers", "GetJobs", "GetTriggers", "ListCrawlers", "ListWorkflows"]),
    ("GetTableOptimizer", OPTIMIZER),
    ("GetTags", {"ResourceArn": ARN + "session/notebook"}),
    *((name, {}) for name in ["ListDevEndpoints", "ListMLTransforms"]),
]
READS_THAT_NO_SNAPSHOT_ANSWERS = [
    ("GetCrawlers", {}),
    ("GetJobRuns", {"JobName": "load"}),
    ("GetWorkflowRuns", {"Name": "night", "IncludeGraph": True}),
]
COMMANDS = [
    *(f"gluestore fingerprint --at {revision}" for revision in ["first", 4, 12]),
    *(f"catalog-dump --versions --format ndjson --at {revision}" for revision in ["first", 4]),
    "! gluestore ls --at 2",
    "gluestore fingerprint --account 210987654321 --region eu-west-1",
    "gluestore log --json",
    "gluestore log lake.countries --json",
    "gluestore label --json",
    "gluestore retention --json",
    "gluestore model show --json",
    "gluestore model show lake.countries --json",
    "gluestore audit --runs --json",
    "gluestore audit --no-record --fail-on never --json | sed 's|.time.:[0-9]*,||'",
    "gluestore audit --no-record --fail-on never --model-import 1 --json | sed 's|.time.:[0-9]*,||'",
    "gluestore deploy --stack site --delete --dry-run",
    "catalog-dump --format ndjson | grep OwnerName",
    "catalog-dump --format ndjson --secrets | grep BasicAuthenticationCredentials",
    "gluestore branch --json",
    "gluestore --branch open fingerprint",
    "gluestore --branch open log --json",
    "gluestore --branch open partitions lake.events --where \"region = 'eu'\" --json",
    "! gluestore diff main...open",
    "gluestore merge open --dry-run",
]


def run(command):
    return subprocess.run(command, shell=True, check=True, stdout=subprocess.PIPE, text=True).stdout


def call(url, operation, request):
    service_call = urllib.request.Request(url, json.dumps(request).encode(), {"X-Amz-Target": f"AWSGlue.{operation}"})
    try:
        return json.load(urllib.request.urlopen(service_call))
    except urllib.error.HTTPError as refusal:
        sys.exit(f"{operation}: {refusal.read().decode()}")


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines))


def write(fixture):
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    for command in COMMANDS_BEFORE:
        run(command)
    server = subprocess.Popen(["gluestore", "serve", "--listen", ADDRESS], stdout=subprocess.PIPE, text=True)
    try:
        url = server.stdout.readline().split()[2]
        for operation, request in WRITES:
            call(url, operation, request)
        for command in COMMANDS_BESIDE_THE_SERVER:
            run(command)
        reads = [(*read, read in READS) for read in READS + READS_THAT_NO_SNAPSHOT_ANSWERS]
        write_lines(fixture / "answers.ndjson", [(op, ask, call(url, op, ask), kept) for op, ask, kept in reads])
        sealed = call(url, "GetConnection", {"Name": "sealed"})["Connection"]["ConnectionProperties"]
    finally:
        server.kill()
        server.wait()
    run(f"zstd -q -19 catalog.gluestore -o {fixture / 'store.zst'} && chmod 644 {fixture / 'store.zst'}")
    run(f"gluestore backup {fixture / 'backup'}")
    run(f"catalog-dump --format snapshot --secrets > {fixture / 'snapshot'}")
    shutil.copyfile("catalog.gluestore.keys", fixture / "keys")
    commands = [*COMMANDS, f"gluestore key decrypt {sealed['ENCRYPTED_PASSWORD']}"]
    write_lines(fixture / "commands.ndjson", [(command, run(command)) for command in commands])


if __name__ == "__main__":
    fixture = Path(sys.argv[1]).resolve()
    fixture.mkdir()
    os.environ.update(USER="fixture", AWS_REGION="us-east-1", AWS_ENDPOINT_URL=f"http://{ADDRESS}")
    os.environ.update(AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test", AWS_EC2_METADATA_DISABLED="true")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write(fixture)
