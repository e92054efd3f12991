"""What `so101d export` stores beside the graph, as metadata. docs/guides/export.md lists the keys."""

from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec

from so101d.core.policy import Spec
from so101d.policies.outside.suffix import Facts, Resize

FORMAT = 1
KEY = "so101d"


class _Version(msgspec.Struct):
    format: Annotated[int, msgspec.Meta(ge=1)]


class Exported(msgspec.Struct, frozen=True):
    """`cameras` and `resize` are the options that were given, and become the file's defaults."""

    format: int = FORMAT
    precision: Literal["float32", "int8"] = "float32"
    cameras: dict[str, str] = {}
    resize: Resize | None = None


class NewerFormatError(ValueError):
    pass


def to_metadata(spec: Spec, exported: Exported) -> dict[str, str]:
    facts = {key: str(value) for key in Facts.__struct_fields__ if (value := getattr(spec, key)) is not None}
    return facts | {KEY: msgspec.json.encode(exported).decode()}


def from_metadata(metadata: Mapping[str, str]) -> tuple[Facts, Exported]:
    """A file that another tool wrote gets the defaults. Raises a ValueError."""
    text = metadata.get(KEY, f'{{"format": {FORMAT}}}')
    if (version := msgspec.json.decode(text, type=_Version).format) > FORMAT:
        raise NewerFormatError(f"has format {version}, and this so101d reads up to {FORMAT}")
    return msgspec.convert(metadata, Facts, strict=False), msgspec.json.decode(text, type=Exported)
