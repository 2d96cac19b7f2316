import boto3
import pyarrow as pa
import pytest
from botocore.exceptions import ClientError
from conftest import TARGET, serving
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import ForbiddenError

SECRETS = {"admin": "change-this", "analyst": "change-this-too"}
ANALYST = "arn:aws:iam::123456789012:role/analyst"


@pytest.fixture
def url(tmp_path):
    with serving(tmp_path, "--auth", TARGET.parent / "examples/principals.json", "--warehouse", tmp_path) as (_, url):
        yield url


def client(service, url, key, secret=None):
    return boto3.Session(key, secret or SECRETS[key]).client(service, endpoint_url=url)


def rest(url, key):
    signing = {"rest.sigv4-enabled": "true", "rest.signing-name": "glue", "rest.signing-region": "us-east-1"}
    keys = {"client.access-key-id": key, "client.secret-access-key": SECRETS[key]}
    return RestCatalog("rest", uri=f"{url}/iceberg", **signing, **keys)


def test_signed_clients_get_what_their_policies_and_grants_give(url):
    assert client("sts", url, "analyst").get_caller_identity()["Arn"] == ANALYST
    for service, call in [
        ("sts", "get_caller_identity"),
        ("glue", "get_databases"),
        ("lakeformation", "list_resources"),
    ]:
        with pytest.raises(ClientError, match="InvalidSignatureException"):
            getattr(client(service, url, "admin", "wrong"), call)()

    admin, analyst = rest(url, "admin"), rest(url, "analyst")
    admin.create_namespace("lake")
    for name in ["orders", "staff", "ünï code"]:
        admin.create_table(("lake", name), pa.schema([("name", pa.string()), ("pay", pa.int64())]))
    assert [name for _, name in analyst.list_tables("lake")] == ["staff", "ünï code"]
    analyst.load_table(("lake", "ünï code"))

    lake, columns = client("lakeformation", url, "admin"), {"DatabaseName": "lake", "Name": "staff"}
    resource = {"TableWithColumns": {**columns, "ColumnNames": ["name"]}}
    lake.grant_permissions(
        Principal={"DataLakePrincipalIdentifier": ANALYST}, Resource=resource, Permissions=["SELECT"]
    )
    assert lake.list_permissions()["PrincipalResourcePermissions"][0]["Permissions"] == ["SELECT"]
    glue = client("glue", url, "analyst")
    assert [column["Name"] for column in glue.get_table(**columns)["Table"]["StorageDescriptor"]["Columns"]] == ["name"]
    engine = {"CatalogId": "123456789012", "SupportedPermissionTypes": ["COLUMN_PERMISSION"]}
    assert glue.get_unfiltered_table_metadata(**columns, **engine)["AuthorizedColumns"] == ["name"]

    for refused in [
        lambda: analyst.load_table("lake.staff"),
        lambda: analyst.load_table("lake.orders"),
        lambda: analyst.drop_table(("lake", "ünï code")),
        lambda: analyst.create_namespace("mine"),
    ]:
        with pytest.raises(ForbiddenError):
            refused()
