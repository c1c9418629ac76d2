"""The files in tests/fixtures, which its README describes."""

import json
from pathlib import Path

from firestore_relay.emulator.loopback import Response

FIXTURES = Path(__file__).parents[1] / "fixtures"
CAPTURED = FIXTURES / "captured_errors.json"  # A real run of scripts/live writes it.


def load(name):
    text = (FIXTURES / name).read_text("utf-8")
    return (
        [json.loads(line) for line in text.split("\n") if line]
        if name.endswith(".jsonl")
        else json.loads(text)
    )


def error_replies(service):
    """The error replies of "bigquery" or "auth", by name. A captured reply replaces the made-up one."""
    captured = load(CAPTURED.name)["cases"] if CAPTURED.is_file() else []
    return {
        case["name"]: Response(case["status"], case["body"].encode(), {"Content-Type": "text/html"})
        if isinstance(case["body"], str)
        else Response.of(case["status"], case["body"])
        for case in [*load("errors.json")["cases"], *captured]
        if case["service"] == service
    }
