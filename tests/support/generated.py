"""The committed files that are made from the code."""

import re
from itertools import groupby

from firestore_relay.project.reference import render_env, starters
from firestore_relay.project.setup import database
from firestore_relay.project.setup.alerts import alert_files
from firestore_relay.registry import PARAMS
from firestore_relay.settings.load import load_settings
from tests.support.hosting import ROOT

_TABLES = re.compile(r"(## .*\n\n\| Param \| Default .*\n(\|.*\n)+\n)+")


def param_tables():
    lines = []
    for title, section in groupby(PARAMS, lambda param: param.section):
        lines += [f"## {title}", "", "| Param | Default | Meaning |", "|---|---|---|"]
        for param in section:
            default = f"`{param.default}`" if param.default else "empty"
            meaning = param.description.replace("*", r"\*")
            lines.append(f"| `{param.name}` | {default} | {meaning} |")
        lines.append("")
    return "\n".join(lines) + "\n"


def generated():
    settings = load_settings({"GCLOUD_PROJECT": "demo-docs", **starters()})
    page = (ROOT / "docs/params.md").read_text("utf-8")
    return {
        "functions/.env": render_env(starters()),
        "docs/params.md": _TABLES.sub(lambda _: param_tables(), page, count=1),
        "docs/relay.indexes.json": database.indexes_file(settings),
        **{f"docs/alerts/{name}": text for name, text in alert_files(settings).items()},
    }


if __name__ == "__main__":
    for name, text in generated().items():
        (ROOT / name).write_text(text, "utf-8")
