import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer.main

from so101d.cli.app import app

TOP = typer.main.get_command(app)
# Only the commands themselves may import any other library, or any other part of so101d.
LIGHT = re.compile(
    r"so101d(\.(cli|core)(\..*)?|\.ipc(\.commands)?)?$|(typer|click|shellingham|annotated_doc|typing_extensions)\b"
)
HELP = """
import sys
before = set(sys.modules)
from so101d.cli.app import main
try:
    main()
finally:
    print(*set(sys.modules) - before, file=sys.stderr)
"""


def commands(command=TOP, words=()):
    yield pytest.param(words, command, id=" ".join(words) or "so101d")
    for name, each in getattr(command, "commands", {}).items():
        yield from commands(each, (*words, name))


@pytest.mark.parametrize(("words", "command"), list(commands()))
def test_the_help_has_an_example_that_parses(words, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("so101d.datasets.location.dataset_path", Path)
    shown = command.get_help(typer.Context(command, terminal_width=200))
    examples = re.findall(r"Example: (?:sudo )?(.*)", shown)
    assert examples
    for program, *arguments in map(shlex.split, examples):
        assert Path(program).name == "so101d" and tuple(arguments[: len(words)]) == words
        called = TOP
        while hasattr(called, "commands"):
            called = called.commands[arguments.pop(0)]
        called.make_context(program, arguments)


def test_the_version_is_the_packages(cli):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert cli("--version").stdout == f"so101d {project['version']}\n"


def test_the_help_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-c", HELP, "--help"], capture_output=True, text=True, check=True)
    imported = [name for name in done.stderr.split() if name.split(".")[0] not in sys.stdlib_module_names]
    assert "Commands:" in done.stdout and "so101d.cli.app" in imported
    assert [name for name in imported if not LIGHT.match(name)] == []
