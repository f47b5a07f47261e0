"""Writes orders of three tenants with Confluent's serializers, in two versions of a schema.

The arguments are the broker, the registry, the topic, avro or protobuf, and where the schema's id goes: prefix or header.
The second version moves the tenant's field, and in Protobuf imports the files that need no reference.
"""
import json
import pathlib
import sys
import tempfile

from confluent_kafka import Producer
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.confluent import meta_pb2
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.type import date_pb2
from grpc_tools import protoc

broker, url, topic, kind, place = sys.argv[1:]
by_topic = {"subject.name.strategy.type": "TOPIC"}
in_header = {**by_topic, "schema.id.serializer": header_schema_id_serializer, "auto.register.schemas": False}
folder = tempfile.TemporaryDirectory()


def registry():
    return SchemaRegistryClient({"url": url, "basic.auth.user.info": "me:secret"})


def avro(version):
    buyer = {"type": "record", "name": "Buyer", "fields": [{"name": "tenant", "type": "string"}]}
    fields = [{"name": "id", "type": "long"}, {"name": "buyer", "type": ["null", buyer]}]
    if version == 2:
        fields.insert(0, {"name": "note", "type": "string", "default": "none"})
    schema = json.dumps({"type": "record", "name": "Order", "fields": fields})
    return lambda settings: AvroSerializer(registry(), schema, conf=settings), dict


def protobuf(version):
    source, known, compiled = (pathlib.Path(folder.name, name) for name in (f"order{version}.proto", "known", "compiled"))
    files = descriptor_pb2.FileDescriptorSet()
    for module in (descriptor_pb2, date_pb2, meta_pb2, decimal_pb2):
        module.DESCRIPTOR.CopyToProto(files.file.add())
    known.write_bytes(files.SerializeToString())
    imports = more = ""
    if version == 2:
        imports = 'import "google/type/date.proto"; import "confluent/meta.proto"; import "confluent/type/decimal.proto";'
        more = 'google.type.Date day = 3; confluent.type.Decimal sum = 4 [(confluent.field_meta).doc = "In euros"];'
    source.write_text(f"""syntax = "proto3"; package v{version}; {imports}
        message Buyer {{ string tenant = {version}; }}
        message Order {{ {more} int64 id = 1; Buyer buyer = 2; }}""")
    assert protoc.main(["protoc", "-I", folder.name, f"--descriptor_set_in={known}", "-o", str(compiled), source.name]) == 0
    file = descriptor_pb2.FileDescriptorSet.FromString(compiled.read_bytes()).file[0]
    added = descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
    order = message_factory.GetMessageClass(added.message_types_by_name["Order"])
    return lambda settings: ProtobufSerializer(order, registry(), settings), order


producer = Producer({"bootstrap.servers": broker})
for version in (1, 2):
    serializer, order = {"avro": avro, "protobuf": protobuf}[kind](version)
    serialize = serializer(by_topic)
    if place == "header":  # the fake registry tells a GUID only when a schema is looked up, so it is registered first
        for field in (MessageField.KEY, MessageField.VALUE):
            serialize(order(id=0, buyer=None), SerializationContext(topic, field))
        serialize = serializer(in_header)
    for i, tenant in enumerate(["big"] * 70 + ["acme"] * 20 + ["tiny"] * 10):
        record = order(id=100 * version + i, buyer={"tenant": tenant})
        headers = []
        key = serialize(record, SerializationContext(topic, MessageField.KEY, headers))
        value = serialize(record, SerializationContext(topic, MessageField.VALUE, headers))
        assert len(headers) == (2 if place == "header" else 0)
        producer.produce(topic, value, key, headers=headers)
assert producer.flush(60) == 0
