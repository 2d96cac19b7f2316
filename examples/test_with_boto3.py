import boto3


def test_in_this_process(glue_store):
    glue = boto3.client("glue")
    glue.create_database(DatabaseInput={"Name": "lake"})
    assert glue.get_database(Name="lake")["Database"]["Name"] == "lake"
    assert glue_store.log()[0]["Message"] == "CreateDatabase"


def test_with_a_server(gluestore_server):
    glue = boto3.client("glue")
    glue.create_database(DatabaseInput={"Name": "lake"})
    assert glue.get_database(Name="lake")["Database"]["Name"] == "lake"


def test_the_next_test_starts_empty(gluestore_server):
    assert boto3.client("glue").get_databases()["DatabaseList"] == []
