"""Our reader of .env files, against the parser of firebase-tools."""

import json
import random
import subprocess

import pytest

from firestore_relay.core.errors import SettingsError
from firestore_relay.emulator import tools
from firestore_relay.settings.envfile import env_line, read_env_file

_PARSE_ALL = """
const {parseStrict} = require(process.argv[1]);
const texts = JSON.parse(require("fs").readFileSync(0, "utf8"));
const read = (text) => { try { return parseStrict(text); } catch { return null; } };
console.log(JSON.stringify(texts.map(read)));
"""
_KEYS = ["A", "TABLE_ID", "_B1", "EXT_SELECTED_EVENTS"] * 9 + ["lower", "EXT_X", "PORT", "1A", "a.b/c"]
_VALUES = [
    *("", "posts", "two words", "a=b", "{x=**}/ü", "${PROJECT_ID}", "a#b", r"a\nb", "it's", "''", '""'),
    *("'a # b'", '"a # b"', r"'a\nb'", r'"a\nb\\"', r'"a\"b"', r"'a\'b'", '" padded "', '"two\nlines"'),
    *('INTERVAL "8:0:0" HOUR TO SECOND', '"INTERVAL "8:0:0" HOUR TO SECOND"', "“curly”"),
]


def firebase_reads(texts):
    """Returns each text's entries, or None if the CLI refuses it."""
    command = [tools.node_bin() / "node", "-e", _PARSE_ALL, tools.firebase_tools() / "lib/functions/env.js"]
    return json.loads(subprocess.check_output(command, input=json.dumps(texts), text=True))


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / ".env").write_bytes(text.encode())
        return read_env_file(tmp_path / ".env")

    return read


def saved_file(draw):
    def line():
        if draw.random() < 0.2:
            return draw.choice(["", "  ", "# A=1", " # it's off", "#"] * 4 + ["no assignment"])
        start, sign = draw.choice(["", "", "export ", "  "]), draw.choice(["=", "=", " = ", "=\t"])
        return start + draw.choice(_KEYS) + sign + draw.choice(_VALUES) + draw.choice(["", "", " ", " # why"])

    end = draw.choice(["\n", "\r\n"])
    return (
        draw.choice(["", "\ufeff"])
        + end.join(line() for _ in range(draw.randint(1, 5)))
        + draw.choice(["", end])
    )


def test_we_read_what_the_firebase_cli_reads_and_refuse_what_it_refuses(read):
    draw = random.Random(1)
    texts = [saved_file(draw) for _ in range(2000)]

    expected = firebase_reads(texts)

    assert 100 < expected.count(None) < 1000
    for text, entries in zip(texts, expected, strict=True):
        if entries is None:
            with pytest.raises(SettingsError, match=r"line \d"):
                read(text)
        else:
            assert read(text) == entries, text


def test_what_we_write_is_read_back_by_both(read):
    draw = random.Random(2)
    values = ["".join(draw.choices("ab #'\"\\\n\t=$ü", k=draw.randint(0, 6))) for _ in range(1000)]
    texts = [f"{env_line('A', value)}\n{env_line('B', 'x')}\n" for value in values]

    assert firebase_reads(texts) == list(map(read, texts)) == [{"A": value, "B": "x"} for value in values]


def test_an_extensions_system_keys_are_named_by_line(read):
    with pytest.raises(SettingsError) as error:
        read("TABLE_ID=posts\r\nfirebaseextensions.v1beta.function/location=europe-west1\r\n\r\nTABLE ID\r\n")

    assert "line 2: remove firebaseextensions.v1beta.function/location" in str(error.value)
    assert "line 4: write it as NAME=value" in str(error.value)


def test_a_file_in_another_encoding_is_named(tmp_path):
    (tmp_path / ".env").write_text("TABLE_ID=posts", "utf-16")

    with pytest.raises(SettingsError, match="Save it again as UTF-8"):
        read_env_file(tmp_path / ".env")
