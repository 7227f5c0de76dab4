"""Reading a model file's metadata, with no session, and with neither the onnx nor the safetensors package."""

import json
from pathlib import Path
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from mmdn_rt.core.errors import ModelError
from mmdn_rt.models.card import Card, read_card

INT8_SUFFIX = ".int8.onnx"
# Field numbers in onnx.proto: ModelProto.metadata_props, and the key and value of each entry.
_ENTRIES, _KEY, _VALUE = 14, 1, 2


def _fields(message: bytes, number: int) -> list[bytes]:
    fields = UnknownFieldSet(Empty.FromString(message))
    return [fields[index].data for index in range(len(fields)) if fields[index].field_number == number]


def split_safetensors(path: Path) -> tuple[dict[str, Any], memoryview]:
    """The JSON header, which follows its length, and the data."""
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    try:
        return dict(json.loads(content[8:start])), memoryview(content)[start:]
    except (ValueError, TypeError) as error:
        raise ModelError(f"{path} is damaged or is not a safetensors file: {error}") from error


def read_metadata(path: Path) -> dict[str, str]:
    if path.suffix.lower() == ".safetensors":
        return dict(split_safetensors(path)[0].get("__metadata__", {}))
    try:
        entries = _fields(path.read_bytes(), _ENTRIES)
        return {b"".join(_fields(one, _KEY)).decode(): b"".join(_fields(one, _VALUE)).decode() for one in entries}
    except (OSError, DecodeError, UnicodeDecodeError, TypeError) as error:
        raise ModelError(f"{path} is damaged or is not an ONNX model: {error}") from error


def graph_card[CardT: Card](path: Path, kind: type[CardT]) -> CardT:
    """An int8 copy leaves the mesh out of its card, to be small. The graph beside it has the whole card."""
    whole = path.with_name(path.name.replace(INT8_SUFFIX, ".onnx"))
    return read_card(read_metadata(whole if whole.is_file() else path), path, kind)
