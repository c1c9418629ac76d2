"""Declares a second schema for Firestore's bytes, under which protobuf parses many values in one call.

Protobuf parses joined messages as one: it appends to repeated fields, and merges the others. So with
every kind of Value declared as repeated, a thousand joined strings parse into one list of strings. What
lies inside a map or an array stays bytes, for the next such call.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2

_MESSAGES = {
    "Event": "Document value 1, Document old_value 2",
    "QueryReply": "Document document 1, google.protobuf.Timestamp read_time 3",
    "Document": """string name 1, bytes[] entries 2, google.protobuf.Timestamp create_time 3,
        google.protobuf.Timestamp update_time 4""",
    "Documents": "Entries entries 2",
    "Values": """bool[] booleans 1, int64[] integers 2, double[] doubles 3, string[] references 5, Map map 6,
        Point[] points 8, Array array 9, google.protobuf.Timestamp[] times 10, int32[] nulls 11,
        string[] strings 17, bytes[] blobs 18""",
    "Map": "Entries entries 1",
    "Entries": "string[] keys 1, bytes[] values 2",
    "Array": "bytes[] values 1",
    "Point": "double latitude 1, double longitude 2",
}


def _declare() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(
        name="firestore_relay.proto", package="firestore_relay", syntax="proto3"
    )
    file.dependency.append(timestamp_pb2.DESCRIPTOR.name)
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for kind, field_name, number in map(str.split, fields.split(",")):
            field = message.field.add(name=field_name, number=int(number))
            field.label = field.LABEL_REPEATED if kind.endswith("[]") else field.LABEL_OPTIONAL
            if (kind := kind.removesuffix("[]")).islower():
                field.type = getattr(field, f"TYPE_{kind.upper()}")
            else:
                field.type_name = kind
    declared = descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
    return {
        name: message_factory.GetMessageClass(kind) for name, kind in declared.message_types_by_name.items()
    }


_CLASSES = _declare()
Event, QueryReply, Document, Documents, Values = (
    _CLASSES[name] for name in ("Event", "QueryReply", "Document", "Documents", "Values")
)
