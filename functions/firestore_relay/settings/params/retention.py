"""Defines RETENTION_DAYS, which both retention and `restore` read."""

from firestore_relay.settings.params.definition import Param, Section
from firestore_relay.settings.values import integer, optional, or_none

RETENTION_DAYS = Param(
    "RETENTION_DAYS",
    or_none(optional(integer(1, 36_500))),
    "",
    "Deletes a row once it has been superseded for this many days. Empty keeps all rows. Each day's "
    "deletion is billed for up to three scans of the changelog.",
    section=Section.WAREHOUSE,
)
