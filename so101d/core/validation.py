"""msgspec's complaints, in ordinary words."""

import re
from typing import Any

from msgspec import inspect

_BOUNDS = {">=": "at least", "<=": "at most", ">": "more than", "<": "less than"}
_KINDS = {
    "int": "a whole number",
    "float": "a number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "a mapping of keys to values",
}


def in_words(error: Exception, subject: str = "it", kind: Any = None, within: str = "") -> str:
    """A clause about the wrong key, or else about `subject`. Any other error keeps its own words.

    `kind` is the type that was asked for, and `within` is the key under which the value stands.
    """
    cause, _, place = str(error).partition(" - at `$")
    place = place.strip(".`")
    path = ".".join(filter(None, (within, place)))
    if complaint := _complaint(cause, _choices(inspect.type_info(kind), place)):
        return f"`{path}` {complaint}" if path else f"{subject} {complaint}"
    return f"`{path}`: {cause}" if path else cause


def _complaint(cause: str, choices: list[str]) -> str | None:
    if found := re.fullmatch(r"Expected `(\w+)`( of length)? ([<>]=?) (\S+)", cause):
        bound = f"{_BOUNDS[found[3]]} {found[4].removesuffix('.0')}"
        if not found[2]:
            return f"must be {bound}"
        if bound == "at least 1":
            return "must not be empty"
        return f"must have {bound} {'characters' if found[1] == 'str' else 'values'}"
    if found := re.match(r"Expected `array` of length (\d+)", cause):
        return f"must be a list of {found[1]} values"
    if cause.startswith("Expected `str` matching"):
        return "does not have the form that the manual gives"
    if choices and cause.startswith(("Invalid enum value", "Expected")):
        return f"must be one of {', '.join(choices)}"
    if (found := re.match(r"Expected `([^`]*)`, got", cause)) and (
        kinds := [_KINDS[each] for each in found[1].split(" | ") if each in _KINDS]
    ):
        return f"must be {' or '.join(kinds)}"
    if found := re.fullmatch(r"Invalid enum value (.*)", cause):
        return f"cannot be {found[1]:.60}"
    if found := re.fullmatch(r"Object (missing required|contains unknown) field (.*)", cause):
        return f"{'needs' if found[1].startswith('missing') else 'does not take'} {found[2]:.60}"
    return None


def _choices(kind: inspect.Type, place: str) -> list[str]:
    if isinstance(kind, inspect.UnionType):
        return [choice for each in kind.types for choice in _choices(each, place)]
    if isinstance(kind, inspect.StructType):
        name, _, rest = place.partition(".")
        return [choice for each in kind.fields if each.name == name for choice in _choices(each.type, rest)]
    return list(map(str, kind.values)) if isinstance(kind, inspect.LiteralType) else []
