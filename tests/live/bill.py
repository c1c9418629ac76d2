"""Works out what a run was billed, from Google's own meters and the list prices for us-central1."""

from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from firestore_relay.core.errors import RelayError


class Line(NamedTuple):
    item: str
    amount: float | None  # It is None if the meter could not be read.
    dollars: float | None


def read_bill(project, since):
    """Returns the usage since that time, without free tiers. Google has no API for the invoice."""
    total = partial(project.total, since=since, until=datetime.now(UTC))

    def mebibytes():
        queries = (job.get("statistics", {}).get("query", {}) for job in project.jobs(since))
        return sum(int(query.get("totalBytesBilled", 0)) for query in queries) / 2**20

    def build_minutes():
        newer = f'create_time>"{since:%Y-%m-%dT%H:%M:%SZ}"'
        builds = project.items("cloudbuild", f"v1/{project.region}/builds", filter=newer)
        spans = [
            (each["startTime"], each["finishTime"])
            for each in builds
            if {"startTime", "finishTime"} <= each.keys()
        ]
        return (
            sum(
                (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()
                for start, end in spans
            )
            / 60
        )

    meters = (
        ("BigQuery, MiB billed", mebibytes, 6.25 / 2**20),
        ("Cloud Build, minutes", build_minutes, 0.006),
        # This is the price of a busy instance with one vCPU and 1 GiB. An idle one costs less.
        (
            "Functions, instance seconds",
            partial(total, "run.googleapis.com/container/billable_instance_time"),
            0.0000265,
        ),
        (
            "Firestore, reads",
            partial(total, "firestore.googleapis.com/document/read_ops_count"),
            0.30 / 10**6,
        ),
        (
            "Firestore, writes",
            partial(total, "firestore.googleapis.com/document/write_ops_count"),
            0.90 / 10**6,
        ),
    )
    lines = []
    for item, read, price in meters:
        try:
            amount = read()
        except (RelayError, OSError):
            lines.append(Line(item, None, None))
        else:
            lines.append(Line(item, round(amount, 1), round(amount * price, 4)))
    return lines
