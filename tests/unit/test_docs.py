"""What the docs say that a test can hold against the code."""

import re
import tomllib

import click
import pytest

from firestore_relay.__main__ import main
from tests.support.doc_examples import examples
from tests.support.generated import generated
from tests.support.hosting import ROOT, SOURCE

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def commands(group):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield from commands(command) if isinstance(command, click.Group) else [command]


def test_the_generated_files_are_those_that_scripts_params_writes():
    assert [name for name, text in generated().items() if (ROOT / name).read_text("utf-8") != text] == []


def test_the_command_reference_has_every_command_and_flag():
    text = "".join(source.read_text("utf-8") for source in PAGES)
    flags = {flag for command in commands(main) for option in command.params for flag in option.opts}

    assert set(re.findall(r"`([a-z]+)`", page("commands.md").partition("\n## ")[0])) == set(
        main.list_commands(None)
    )
    assert set(re.findall(r"`(--[a-z-]+)", text)) >= {flag for flag in flags if flag.startswith("--")}


@pytest.mark.parametrize("source", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(source):
    for file, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", source.read_text("utf-8")):
        target = source.parent / file if file else source
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]


def test_each_console_example_is_captured_by_a_test():
    tests = "".join(file.read_text("utf-8") for file in (ROOT / "tests").rglob("test_*.py"))
    captured = re.findall(r'assert_shown\(\s*"(.*?)",\s*"(.*?)"', tests)
    shown = [(source.name, command) for source in PAGES for command, output in examples(source) if output]

    assert [
        (name, command)
        for name, command in shown
        if not command.startswith("cat ")
        and not any(name == page and command.startswith(start) for page, start in captured)
    ] == []


def test_the_changelog_has_each_step_that_upgrade_prints():
    steps = tomllib.loads((SOURCE / "firestore_relay/project/releases/steps.toml").read_text("utf-8"))
    changelog = " ".join((ROOT / "CHANGELOG.md").read_text("utf-8").split())

    assert [step for release in steps.values() for step in release if step["text"] not in changelog] == []
