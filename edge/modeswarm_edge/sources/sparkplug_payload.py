"""Decodes the readings in a Sparkplug B payload. Field numbers and type codes are the specification's."""

import functools
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from modeswarm_edge.errors import Refusal
from modeswarm_edge.sources.transport import library

# For each message, its fields' names, numbers and types. A * marks one that repeats.
_MESSAGES = {
    "Payload": "timestamp 1 uint64, metrics 2 *Metric, seq 3 uint64, uuid 4 string, body 5 bytes",
    "Metric": "name 1 string, alias 2 uint64, timestamp 3 uint64, datatype 4 uint32, is_historical 5 bool, "
    "is_null 7 bool, properties 9 PropertySet, int_value 10 uint32, long_value 11 uint64, float_value 12 float, "
    "double_value 13 double, boolean_value 14 bool, string_value 15 string, template_value 18 Template",
    "PropertySet": "keys 1 *string, values 2 *PropertyValue",
    "PropertyValue": "int_value 3 uint32, string_value 8 string",
    "Template": "metrics 2 *Metric, is_definition 5 bool",
}
_VALUE_FIELDS = "int_value", "long_value", "float_value", "double_value", "boolean_value", "string_value"
_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}  # by datatype
READABLE_TYPES = range(13)  # from Unknown to String; the rest are dates, texts, files and tables
BOOLEAN = 11
TABLE_TYPES = 16, *range(22, 35)  # a dataset, and the arrays
_GOOD_QUALITY = 192
_COMPRESSED = "SPBV1.0_COMPRESSED"  # the uuid of a payload whose body holds the real one
LARGEST_PAYLOAD = 1 << 20
_LARGEST_UNPACKED = 4 << 20


class Metric(NamedTuple):
    name: str  # empty where only the alias is sent
    alias: int | None
    datatype: int  # 0 where it is left to the birth
    raw_value: Any  # None if it is null, or of bad quality
    time: float | None
    is_historical: bool
    unit: str

    def value(self, datatype: int) -> object:
        """Return the value, with the sign that it lost by travelling in an unsigned field."""
        if type(self.raw_value) is not int:
            return self.raw_value
        bits = _SIGNED_BITS.get(datatype)
        if not datatype:  # the birth was missed, and a reading is more likely negative than in the billions
            bits = 32 if self.raw_value < 2**32 else 64
        return (self.raw_value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1) if bits else self.raw_value


class Payload(NamedTuple):
    time: float | None
    sequence: int | None
    metrics: list[Metric]


@functools.cache
def payload_class() -> Any:
    """Build the class from the table above, so that no generated code must be kept in step with protobuf."""
    descriptors = library("google.protobuf.descriptor_pb2", "sparkplug")
    kinds = descriptors.FieldDescriptorProto
    file = descriptors.FileDescriptorProto(name="sparkplug.proto")
    for message, fields in _MESSAGES.items():
        declared = file.message_type.add(name=message)
        for name, number, kind in map(str.split, fields.split(",")):
            label = kinds.LABEL_REPEATED if kind.startswith("*") else kinds.LABEL_OPTIONAL
            field, kind = declared.field.add(name=name, number=int(number), label=label), kind.lstrip("*")
            field.type = kinds.TYPE_MESSAGE if kind in _MESSAGES else kinds.Type.Value(f"TYPE_{kind.upper()}")
            if kind in _MESSAGES:
                field.type_name = f".{kind}"
    return library("google.protobuf.message_factory", "sparkplug").GetMessages([file])["Payload"]


def decode_payload(message: bytes) -> Payload:
    payload = _parse(message)
    if payload.uuid == _COMPRESSED:
        payload.ClearField("metrics")  # its one metric names the algorithm
        payload.MergeFrom(_parse(_unpack(payload.body)))
    sequence = payload.seq if payload.HasField("seq") else None
    return Payload(payload.timestamp / 1000 or None, sequence, list(_flattened(payload.metrics, prefix="")))


def rebirth_request(now: float) -> bytes:
    payload = payload_class()(timestamp=int(1000 * now))
    payload.metrics.add(name="Node Control/Rebirth", timestamp=payload.timestamp, datatype=BOOLEAN, boolean_value=True)
    return payload.SerializeToString()


def _parse(message: bytes) -> Any:
    try:
        return payload_class().FromString(message)
    except library("google.protobuf.message", "sparkplug").DecodeError as error:
        raise Refusal("it is no Sparkplug B payload") from error


def _unpack(body: bytes) -> bytes:
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)  # which tells GZIP from DEFLATE by itself
    try:
        message = unpacker.decompress(body, _LARGEST_UNPACKED)
    except zlib.error as error:
        raise Refusal("it is compressed, but neither by GZIP nor by DEFLATE") from error
    if not unpacker.eof:
        raise Refusal(f"it is compressed, and is cut short or unpacks to over {_LARGEST_UNPACKED:,} bytes")
    return message


def _flattened(metrics: Any, prefix: str, is_historical: bool = False) -> Iterator[Metric]:
    """Yield the metrics and their templates' members, which are named after the instance or else its alias."""
    for metric in metrics:
        name = prefix + str(metric.name) if metric.name else ""
        alias = metric.alias if metric.HasField("alias") else None
        properties = dict(zip(metric.properties.keys, metric.properties.values, strict=False))
        is_bad = "Quality" in properties and properties["Quality"].int_value != _GOOD_QUALITY
        values = (getattr(metric, field) for field in _VALUE_FIELDS if metric.HasField(field))
        yield Metric(
            name,
            alias,
            metric.datatype,
            raw_value=None if metric.is_null or is_bad else next(values, None),
            time=metric.timestamp / 1000 or None,
            is_historical=is_historical or metric.is_historical,
            unit=str(properties["engUnit"].string_value)[:40] if "engUnit" in properties else "",
        )
        if not metric.template_value.is_definition:
            yield from _flattened(
                metric.template_value.metrics, f"{name or f'#{alias}'}/", is_historical or metric.is_historical
            )
