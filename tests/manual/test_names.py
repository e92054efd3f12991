"""The commands, options and code that the manual names must exist."""

import re

import typer

from scripts.reference import leaves
from so101d.cli.app import app
from tests.manual.test_links import PAGES, PROJECT, prose


def test_every_command_in_the_manual_takes_its_options():
    known = {
        name: {"--help", *(option for each in command.params for option in each.opts)}
        for name, command in leaves(typer.main.get_command(app), "so101d")
    }
    wrong, seen = [], set()
    for page in PAGES:
        for line in re.findall(r"(?m)(?:^|`)(so101d [a-z][^`\n]* -[^`\n]*)", page.read_text()):
            name = next((name for name in known if line.startswith(f"{name} ")), None)
            seen.add(name)
            if not set(re.findall(r" (--?[a-z][\w-]*)", line)) <= known.get(name, set()):
                wrong.append(f"{page.name}: {line}")
    assert not wrong, "\n".join(wrong)
    assert {"so101d run", "so101d dataset convert"} <= seen


def test_the_architecture_names_real_files_classes_and_functions():
    files = {path.as_posix(): path.read_text() for path in (PROJECT / "so101d").rglob("*.py")}
    code = "\n".join(files.values())

    def exists(name):
        if name.endswith(".py"):
            return any(path.endswith(f"/{name}") for path in files)
        owner, _, member = name.partition(".")
        if owner.islower():
            bodies = [text for path, text in files.items() if path.endswith(f"/{owner}.py")]
        else:
            bodies = re.findall(rf"(?ms)^(?:class {owner}\b|{owner} = ).*?(?=^\S)", code)
        return any(not member or re.search(rf"def {member}\(|\n    {member}:", body) for body in bodies)

    text = prose(PROJECT / "docs/architecture.md")
    names = set(re.findall(r"`((?!so101d\.)[\w/]+\.[a-z_]\w*|[A-Z][a-z]\w+)`", text))
    assert {"control/loop.py", "Loop._tick", "limiter.limit", "Worker"} <= names
    assert [name for name in sorted(names) if not exists(name)] == []
