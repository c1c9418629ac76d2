"""Defines the command `doctor`."""

from collections import Counter
from pathlib import Path

import click

from firestore_relay.cli import context, output
from firestore_relay.doctor.checks import diagnose
from firestore_relay.doctor.findings import Status
from firestore_relay.services import Services
from firestore_relay.settings.codebase import find_codebase
from firestore_relay.settings.model import chosen_exports

_COLOURS = {Status.OK: "green", Status.WARNING: "yellow", Status.PROBLEM: "red", Status.NOT_CHECKED: None}


@context.command()
@context.project_option
@context.export_option
@context.json_option
@click.option("--strict", is_flag=True, help="Also fail on a warning, or on a check that could not run.")
def doctor(project: str | None, export_name: str | None, as_json: bool, strict: bool) -> bool:
    """Check the settings, security rules, functions, permissions, tables, queues and backlog."""
    settings = context.read_settings(project)
    exports = chosen_exports(settings, export_name) if settings.exports or export_name else []
    services = Services(settings, features=context.features)
    findings = []
    for check, finding in diagnose(services, exports, find_codebase(Path.cwd())):
        findings.append({"check": check, **finding._asdict()})
        if not as_json:
            output.say_labelled(f"{finding.status:11}", _COLOURS[finding.status], f"{check}: {finding.text}")
            if finding.fix:
                output.say(f"{'':12}Fix: {finding.fix}")
    totals = Counter(finding["status"] for finding in findings)
    if as_json:
        output.as_json({"project": settings.project, "findings": findings})
    else:
        output.say(f"\n{settings.project}: " + ", ".join(f"{totals[status]} {status}" for status in Status))
    return totals[Status.OK] == len(findings) if strict else not totals[Status.PROBLEM]
