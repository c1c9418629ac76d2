"""Holds the console examples of the docs against what the commands really print."""

import os
import re

from tests.support.hosting import ROOT

_BLOCK = re.compile(r"^```console\n(.*?)^```", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"^\$ (.*)\n", re.MULTILINE)
# What differs from run to run: times, a table's rule, the tests' project ids, ports and generated ids.
_VARYING = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?Z?"
    r"|─+|demo-[\w-]+|(?<=127\.0\.0\.1:)\d+|\b(?=[a-f]*\d)[0-9a-f]{8,}\b"
)


def examples(page):
    """Returns each command in the page's console blocks, with the output that follows it."""
    found = []
    for block in _BLOCK.findall(page.read_text("utf-8")):
        before, *parts = _COMMAND.split(block)
        found += [("", before)] * bool(before) + list(zip(parts[::2], parts[1::2], strict=True))
    return found


def assert_shown(page, command, output):
    """Fails unless the page shows this output below the command that starts with `command`.

    Write `page` and `command` as literals, as in assert_shown("verify.md", "firestore-relay verify", text),
    since test_docs.py looks for them. `output` is what the run printed: for `cli`, its result's `output`.
    Times, project ids, ports, hexadecimal ids and runs of spaces may differ. A line `…` in the page stands
    for any lines. With UPDATE_DOCS=1, the output is written into the page instead.
    """
    file = ROOT / "docs" / page
    candidates = [each for each in examples(file) if each[0].startswith(command) and each[1]]
    assert candidates, f"{page} has no output of `{command}`"
    if any(_matches(shown, output) for _, shown in candidates):
        return
    line, shown = candidates[0]
    if os.environ.get("UPDATE_DOCS") and len(candidates) == 1:
        captured = re.sub(r"demo-[0-9a-f]{12}", "demo-shop", output.strip("\n"))
        file.write_text(
            file.read_text("utf-8").replace(f"$ {line}\n{shown}", f"$ {line}\n{captured}\n"), "utf-8"
        )
        return
    raise AssertionError(f"{page} shows:\n{shown}\nbut `{command}` printed:\n{output}")


def _matches(shown, output):
    pattern = "".join("(.*\n)*" if line == "…" else re.escape(line) + "\n" for line in _lines(shown))
    return re.fullmatch(pattern, "".join(f"{line}\n" for line in _lines(output))) is not None


def _lines(text):
    return [" ".join(_VARYING.sub("*", line).split()) for line in text.splitlines() if line.strip()]
