"""Chooses the params of a new codebase, and writes them as a commented .env."""

import textwrap
from collections.abc import Collection, Mapping
from itertools import groupby

from firestore_relay.registry import PARAMS
from firestore_relay.settings.envfile import env_line
from firestore_relay.settings.params import ADDITIONAL_EXPORTS
from firestore_relay.settings.params.definition import Part

EXPORT_AND_CLAIMS: tuple[Part, ...] = ("export", "claims")
# `claims who --at` answers from the changelogs of the documents that grant access.
ACCESS_EXPORTS = {
    "ADDITIONAL_EXPORTS": "permissions,staff",
    "PERMISSIONS__COLLECTION_PATH": "customerUsers",
    "PERMISSIONS__TABLE_ID": "customerUsers",
    "PERMISSIONS__TYPED_DATASET": "NONE",  # An export of the whole database would make the same table.
    "STAFF__COLLECTION_PATH": "erpUsers",
    "STAFF__TABLE_ID": "erpUsers",
    "STAFF__TYPED_DATASET": "NONE",
}


def starters(parts: Collection[Part] = EXPORT_AND_CLAIMS) -> dict[str, str]:
    """Returns the params in the .env of a new codebase, with their values."""
    chosen = {}
    for param in PARAMS:
        if values := [value for part, value in param.starter.items() if part in (*parts, "common")]:
            chosen[param.name] = ",".join(filter(None, values)) or param.default
    if "export" in parts:
        chosen["TABLE_ID"] = ""  # Its default follows COLLECTION_PATH.
    return chosen


def render_env(values: Mapping[str, str]) -> str:
    """Returns a .env with these params, each under its description."""
    lines = [
        "# The params of firestore-relay. Edit them here, or override them in .env.<project id>.",
        "# The others have defaults: `firestore-relay settings` lists them, docs/params.md explains them.",
    ]
    listed = (param for param in PARAMS if param.name in values)
    for title, section in groupby(listed, lambda param: param.section):
        lines += ["", f"# ---- {title} ----"]
        for param in section:
            lines += ["", *textwrap.wrap(param.description, 100, initial_indent="# ", subsequent_indent="# ")]
            lines.append(env_line(param.name, values[param.name]))
            if param is ADDITIONAL_EXPORTS:
                lines += [env_line(name, value) for name, value in values.items() if "__" in name]
    return "\n".join(lines) + "\n"
