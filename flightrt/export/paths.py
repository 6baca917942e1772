"""Keeping the folders of its maker's computer, and so often their name, out of a policy that will be shared."""

import re
from typing import Any

from onnx import ModelProto

from flightrt.compiler.editing import keep
from flightrt.compiler.signature import FED_BY

# A root (/, ~/, C:\, \\server or file:) and the folders after it. JSON doubles a backslash; a URL is no path.
_ROOT = r"(?:file:/+|(?<![\w/\\:.)\]])~?/|(?<!\w)[A-Za-z]:(?:\\+|/(?!/))|(?<![\w\\])\\{2,}(?=\w))"
_FOLDERS = re.compile(_ROOT + r"(?:[^\s/\\\"':,;=]+(?: [^\s/\\\"':,;=-][^\s/\\\"':,;=]*){0,3}(?:/+|\\+(?![\"\\])))+")


def without_paths(text: str | bytes) -> str:
    """`text` with each absolute path cut down to its last name. Protobuf gives bytes for text that is not UTF-8."""
    return _FOLDERS.sub("", text if isinstance(text, str) else text.decode(errors="replace"))


def remove_paths(model: ModelProto) -> None:
    """Exporters note a stack trace on each node. What describes the model as a whole stays, without its folders."""
    model.ClearField("training_info")
    for part in (model.graph, *model.functions):
        _remove_notes(part)
    model.graph.name, model.doc_string = without_paths(model.graph.name), without_paths(model.doc_string)
    for entry in model.metadata_props:
        entry.key, entry.value = without_paths(entry.key), without_paths(entry.value)


def _remove_notes(message: Any) -> None:
    for field, value in message.ListFields():
        if field.name in ("doc_string", "external_data"):
            message.ClearField(field.name)
        elif field.name == "metadata_props":
            keep(value, lambda entry: entry.key == FED_BY)
        elif field.message_type is not None:
            for part in [value] if hasattr(value, "ListFields") else value:
                _remove_notes(part)
