"""msgspec's complaints, in ordinary words."""

import re

_BOUNDS = {">=": "at least", "<=": "at most", ">": "more than", "<": "less than"}
_KINDS = {
    "int": "a whole number",
    "float": "a number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
}


def in_words(error: Exception) -> str:
    cause, _, place = str(error).partition(" - at `$")
    key = f"`{place.strip('.`')}`" if place else "The command"
    if found := re.fullmatch(r"Expected `(\w+)`( of length)? ([<>]=?) (\S+)", cause):
        unit = (" characters long" if found[1] == "str" else " values long") if found[2] else ""
        return f"{key} must be {_BOUNDS[found[3]]} {found[4].removesuffix('.0')}{unit}."
    if (found := re.match(r"Expected `(\w+)[^`]*`, got", cause)) and found[1] in _KINDS:
        return f"{key} must be {_KINDS[found[1]]}."
    if found := re.fullmatch(r"Invalid enum value (.*)", cause):
        return f"{key} cannot be {found[1]:.60}. Give one of the values in the manual."
    if found := re.fullmatch(r"Object (missing required|contains unknown) field (.*)", cause):
        return f"{key} {'needs' if found[1].startswith('missing') else 'does not take'} {found[2]:.60}."
    return f"{key} cannot be used: {cause:.200}."
