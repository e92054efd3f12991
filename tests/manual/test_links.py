"""Every link in the manual, and every page that the code names, must exist."""

import re
from pathlib import Path

PROJECT = Path(__file__).parents[2]
PAGES = [*PROJECT.glob("*.md"), *PROJECT.glob("calibration/*.md"), *PROJECT.glob("docs/**/*.md")]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def exists(target, anchor):
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_link_leads_somewhere():
    broken = [
        f"{page.relative_to(PROJECT)}: {path}#{anchor}"
        for page in PAGES
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
        if not exists(page.parent / path if path else page, anchor)
    ]
    assert not broken, "\n".join(broken)


def test_every_page_that_the_code_names_exists():
    broken = [
        f"{file.relative_to(PROJECT)}: {path}"
        for folder in ("so101d", "scripts", "tests", "config", "plugins")
        for file in (PROJECT / folder).rglob("*")
        if file.is_file() and file.suffix in ("", ".py", ".yaml", ".js", ".html", ".service", ".toml")
        for path, anchor in re.findall(r"\b(docs/[\w/-]+\.\w+)#?([\w-]*)", file.read_text(errors="replace"))
        if not exists(PROJECT / path, anchor)
    ]
    assert not broken, "\n".join(broken)
