"""What all commands share: progress, and errors as sentences."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner
from hypothesis import example, given
from hypothesis import strategies as st

from firestore_relay import __version__
from firestore_relay.cli import context, output


def test_without_a_terminal_progress_comes_in_occasional_lines(monkeypatch, capsys):
    now = [0]
    monkeypatch.setattr(output.time, "monotonic", lambda: now[0])

    with output.progress() as show:
        for now[0] in range(12):
            show(f"Second {now[0]}")

    assert capsys.readouterr() == ("", "Second 5\nSecond 10\n")


def test_an_unexpected_error_is_a_sentence_and_its_traceback_needs_verbose(cli, monkeypatch):
    monkeypatch.setattr(context, "open_services", lambda project: 1 / 0)

    assert cli("provision", status=1).stderr == (
        "Error: An unexpected ZeroDivisionError. Run the command again with --verbose to see where.\n"
    )
    assert "Traceback" in cli("provision", "--verbose", status=1).stderr


def test_the_version_needs_no_installed_package(cli, monkeypatch):
    monkeypatch.delattr("importlib.metadata.version")
    assert __version__ in cli("--version").stdout


HOSTILE = "a\x1b]0;title\x07\r\x9b\x7f\u202e\udcff[/b]ü"
SHOWN = r"a\u001b]0;title\u0007\r\u009b\u007f\u202e\udcff[/b]ü"


@pytest.mark.parametrize("show", [output.say, output.note, output.warn, output.error])
def test_control_characters_are_shown_and_not_obeyed(show, capsys):
    show(f"{HOSTILE}\nsecond line")

    assert "".join(capsys.readouterr()).endswith(f"{SHOWN}\nsecond line\n")


def test_an_id_stays_on_its_line(capsys):
    output.say(f"missing {output.one_line('a' + chr(10) + 'All is well.')}")
    output.table(["id"], [[f"{HOSTILE}\nb"]])

    lines = capsys.readouterr().out.splitlines()
    assert (lines[0], lines[-1].strip()) == (r"missing a\nAll is well.", rf"{SHOWN}\nb")


def test_a_table_looks_the_same_whether_or_not_it_is_drawn_by_rich(capsys):
    cells = [["id", "name"], ["a", "日本語"], ["longer", ""]]

    output.table(cells[0], cells[1:])
    plain = capsys.readouterr().out
    output._folded_table(cells, 160)

    assert list(map(str.rstrip, plain.splitlines())) == list(
        map(str.rstrip, capsys.readouterr().out.splitlines())
    )


def test_progress_on_a_terminal_takes_no_id_for_markup(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "200")

    with output.bar(2) as show:
        show(HOSTILE, 1)
    with output.progress() as show:
        show(HOSTILE)

    shown = capsys.readouterr().err
    assert SHOWN in shown
    assert "\x07" not in shown


@pytest.mark.parametrize("command", ["backfill", "verify"])
def test_a_command_starts_without_the_libraries_that_it_does_not_use(command):
    start = [sys.executable, "-X", "importtime", "-m", "firestore_relay", command, "--help"]
    lines = subprocess.run(start, capture_output=True, text=True, check=True).stderr.splitlines()

    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert imported & {"click", "rich", "firebase_admin", "httpx"} == {"click"}


@given(st.text())
@example(HOSTILE)
def test_json_comes_back_as_it_was(text):
    with CliRunner().isolation() as (stdout, *_):
        output.as_json({text: text})
        assert json.loads(stdout.getvalue()) == {text: text}
