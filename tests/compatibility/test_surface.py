"""Nothing that a release made public may be removed or renamed. See docs/compatibility.md."""

import json
from dataclasses import make_dataclass
from typing import Annotated, Literal

import pytest
import typer

from tests.compatibility.comparison import breaks
from tests.compatibility.surface import DATA, PARTS, command_facts, key_facts, python_facts

SURFACES = {file.parent.name: json.loads(file.read_text()) for file in DATA.glob("*/surface.json")}


@pytest.mark.parametrize("part", PARTS)
def test_all_that_was_public_still_is(part, tmp_path):
    present = set(PARTS[part](tmp_path))
    pins = {name: set(surface[part]) for name, surface in SURFACES.items() if part in surface}
    assert pins and all(pins.values())
    for name, pinned in pins.items():
        assert not (found := breaks(pinned, present)), "\n".join([f"Since {name}:", *found])


def test_every_pinned_part_is_still_observed():
    assert set().union(*SURFACES.values()) <= set(PARTS)


def command(*names, kinds=("a", "b"), default="a"):
    def fit(kind: Annotated[Literal[kinds], typer.Option(*names)] = default):
        pass

    app = typer.Typer(add_completion=False)
    app.command()(fit)
    return set(command_facts(typer.main.get_command(app)))


def function(thing):
    return set(python_facts(thing, "f"))


def keys(document):
    return set(key_facts(document, "status"))


COMMAND = command("--kind", "-k")
FUNCTION = function(lambda spec, task="", *, seed=0: 0)
KEYS = keys({"joints": [{"goal": 1}]})
FIELDS = function(make_dataclass("Spec", ["units", "rate"]))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (COMMAND, command("--kind", "-k", "--sort", kinds=("a", "b", "c"))),
        (command("--kind", default=...), COMMAND),
        (COMMAND, COMMAND | {"so101d new: exists", "so101d new: requires --out"}),
        (FUNCTION, function(lambda spec="", task="", seed=0, *, speed=1: 0)),
        (KEYS, keys({"arm": 0, "joints": [{"goal": None, "load": 2}]})),
    ],
)
def test_an_addition_passes(before, after):
    assert before != after and breaks(before, after) == []


@pytest.mark.parametrize(
    ("before", "after", "found"),
    [
        (COMMAND, command("--kind"), "gone: so101d: -k takes a value"),
        (COMMAND, command("--sort", "-k"), "gone: so101d: --kind takes a value"),
        (COMMAND, command("--kind", "-k", kinds=("a", "c")), "gone: so101d: --kind may be b"),
        (COMMAND, command("--kind", "-k", default=...), "new: so101d: requires --kind"),
        (FUNCTION, function(lambda name, task="", *, seed=0: 0), "gone: f: keyword spec"),
        (FUNCTION, function(lambda spec, arm="", task="", *, seed=0: 0), "gone: f: argument 2 is task"),
        (FUNCTION, function(lambda spec, task="", *, seed: 0), "new: f: requires seed"),
        (FUNCTION, function(lambda spec, task="", *, seed=0, arm: 0), "new: f: requires arm"),
        (FIELDS, function(make_dataclass("Spec", ["units"])), "gone: f: field rate"),
        (KEYS, keys({"joints": [{"target": 1}]}), "gone: status: key .joints[].goal"),
        (KEYS, keys({"joints": {"goal": 1}}), "gone: status: key .joints[].goal"),
    ],
)
def test_a_removal_a_rename_or_a_new_demand_fails(before, after, found):
    assert found in breaks(before, after)
