import json

import pytest
from aws_schema_registry import KafkaDeserializer, KafkaSerializer, SchemaRegistryClient, SchemaRegistryException
from aws_schema_registry.avro import AvroSchema
from aws_schema_registry.jsonschema import JsonSchema


def avro(fields):
    return AvroSchema({"type": "record", "name": "Order", "fields": [{"name": "id", "type": "long"}, *fields]})


def closed(properties, required):
    properties = {"id": {"type": "integer"}, **properties}
    schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    return JsonSchema(json.dumps(schema))


@pytest.mark.parametrize(
    "schemas",
    [
        [avro([]), avro([{"name": "note", "type": "string", "default": ""}]), avro([{"name": "note", "type": "int"}])],
        [closed({}, []), closed({"note": {"type": "string"}}, []), closed({"note": {"type": "integer"}}, ["note"])],
    ],
)
def test_evolving_records_round_trip(glue, schemas):
    client = SchemaRegistryClient(glue, wait_interval_seconds=0, max_wait_attempts=1)
    serializer, records = KafkaSerializer(client), [{"id": 1}, {"id": 2, "note": "new"}]
    messages = [serializer.serialize("orders", pair) for pair in zip(records, schemas[:2], strict=True)]
    assert [KafkaDeserializer(client).deserialize("orders", message).data for message in messages] == records
    with pytest.raises(SchemaRegistryException):
        serializer.serialize("orders", ({"id": 3, "note": 3}, schemas[2]))
    versions = glue.list_schema_versions(SchemaId={"RegistryName": "default-registry", "SchemaName": "orders-value"})
    assert [version["Status"] for version in versions["Schemas"]] == ["FAILURE", "AVAILABLE", "AVAILABLE"]
