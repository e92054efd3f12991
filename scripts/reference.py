"""The reference of commands, configuration keys and Python names, made from the code.

Each page keeps its own text down to the MARK line. `scripts/make-reference` replaces what follows it.
"""

import ast
import dataclasses
import inspect
import json
import re
from itertools import pairwise
from pathlib import Path

import msgspec.inspect as types
import typer

import so101d
from so101d import kinds
from so101d.cli.app import app
from so101d.core.settings import Settings

FOLDER = Path(__file__).resolve().parents[1] / "docs/reference"
MARK = "<!-- scripts/make-reference writes the rest of this page from the code. -->\n"


def table(heads, rows):
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(
        "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in line) + " |"
        for line in lines
    )


def field_texts(cls):
    """The string below each field of a class. Python does not keep these, so they cost no memory."""
    return {
        field.target.id: text.value.value
        for base in reversed(cls.__mro__)
        if base.__module__.startswith("so101d")
        for field, text in pairwise(ast.parse(inspect.getsource(base)).body[0].body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def text_of(cls, name, texts):
    if name not in texts:
        raise SystemExit(f"{cls.__name__}.{name} has no description. Put a string on the line below it.")
    return texts[name]


def commands():
    found = dict(leaves(typer.main.get_command(app), "so101d"))
    yield table(
        ["Command", "Purpose"],
        [
            [f"[`{name}`](#{name.replace(' ', '-')})", command.help.split("\n\n")[0]]
            for name, command in found.items()
        ],
    )
    for name, command in found.items():
        yield f"## {name}"
        yield from map(paragraph, command.help.split("\n\n"))
        context = command.context_class(command)
        if rows := [parameter(each, context) for each in command.params if not each.hidden]:
            yield table(["Argument or option", "Meaning"], rows)
        if name == "so101d fit":
            rows = [[f"`{kind}`", kinds.described(kind)] for kind in sorted(dict(kinds.built_in()))]
            yield table(["Kind", "What it does, and its options with their defaults at 30 Hz"], rows)


def leaves(command, name):
    if not hasattr(command, "commands"):
        yield name, command
    for word, each in getattr(command, "commands", {}).items():
        if not each.hidden:
            yield from leaves(each, f"{name} {word}")


def paragraph(text):
    if text.startswith("\b"):
        return f"```text{text[1:]}\n```"
    return re.sub(r"^(Examples?): (.*)", r"\1: `\2`", " ".join(text.split()))


def parameter(each, context):
    """Releases of Typer lay their help out differently, so only the choices are taken from it."""
    choices = re.search(r"[\w-]+(\|[\w-]+)+", each.get_help_record(context)[0])
    value = each.metavar or (choices[0] if choices else each.name.upper())
    if each.param_type_name == "argument":
        usage = value
    else:
        usage = ", ".join(each.opts) + ("" if each.is_flag else f" {value}")
    notes = [getattr(each, "help", None) or ""]
    if each.required:
        notes.append("Required.")
    elif each.default not in (None, "") and each.default is not False and each.show_default:
        notes.append(f"Default: `{each.default}`.")
    return [f"`{usage}`", " ".join(notes)]


def configuration():
    yield table(["Key", "Values", "Default", "Meaning"], list(keys(types.type_info(Settings), "")))


def keys(struct, prefix):
    texts = field_texts(struct.cls)
    for field in struct.fields:
        key, text = prefix + field.name, text_of(struct.cls, field.name, texts)
        kind = field.type.types[0] if isinstance(field.type, types.UnionType) else field.type
        if isinstance(kind, types.DictType) and isinstance(kind.value_type, types.StructType):
            key, kind = f"{key}.NAME", kind.value_type
        if not isinstance(kind, types.StructType):
            yield [f"`{key}`", values(field.type), default(field), text]
            continue
        yield [f"**`{key}`**", "", "", text]
        if key not in ("arms.NAME.follower", "arms.NAME.leader"):
            yield from keys(kind, f"{key}.")


def values(kind):
    match kind:
        case types.UnionType():
            return ", or ".join(values(each) for each in kind.types if not isinstance(each, types.NoneType))
        case types.IntType() | types.FloatType():
            return f"{kind.ge:g} to {kind.le:g}"
        case types.LiteralType():
            return ", ".join(f"`{each}`" for each in kind.values)
        case types.TupleType():
            return f"{len(kind.item_types)} values from {values(kind.item_types[0])}"
        case types.VarTupleType():
            return f"{kind.max_length} values from {values(kind.item_type)}" if kind.max_length else "a list"
    return {types.StrType: "text", types.BoolType: "`true`, `false`", types.DictType: "a mapping"}[type(kind)]


def default(field):
    if field.required:
        return "required"
    value = field.default_factory() if callable(field.default_factory) else field.default
    return (
        "" if value in (None, "", (), {}) else f"`{value if isinstance(value, str) else json.dumps(value)}`"
    )


def python():
    for name in sorted(so101d.__all__, key=lambda name: (name[0].isupper(), name)):
        member = getattr(so101d, name)
        yield f"## so101d.{name}"
        if dataclasses.is_dataclass(member):
            yield inspect.getdoc(member)
            texts = field_texts(member)
            rows = [
                [f"`{each.name}`", shown(each.default), text_of(member, each.name, texts)]
                for each in dataclasses.fields(member)
            ]
            yield table(["Field", "Default", "Meaning"], rows)
            continue
        if not (inspect.isclass(member) and issubclass(member, Exception)):
            yield f"`so101d.{call(name, member)}`"
        yield inspect.getdoc(member)
        if member is so101d.Client:
            methods = inspect.getmembers(member, inspect.isfunction)
            rows = [[f"`{call(*each)}`", inspect.getdoc(each[1])] for each in methods if each[0][0] != "_"]
            yield table(["Method", "Effect"], rows)


def shown(value):
    return f"`{value!r}`" if isinstance(value, str | int | float | None) else ""


def call(name, function):
    parameters = inspect.signature(function).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return f"{name}{inspect.Signature(plain)}"


def pages():
    """The text that each page should have."""
    for parts in (commands, configuration, python):
        path = FOLDER / f"{parts.__name__}.md"
        yield path, "\n\n".join([path.read_text().partition(MARK)[0] + MARK.strip(), *parts()]) + "\n"


if __name__ == "__main__":
    for path, text in pages():
        path.write_text(text)
