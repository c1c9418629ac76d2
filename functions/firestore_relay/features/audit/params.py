"""Defines the param of the scheduled audit."""

from firestore_relay.settings import values
from firestore_relay.settings.params.definition import Param, Section
from firestore_relay.settings.values import optional, or_none

CLAIMS_AUDIT_EVERY = Param(
    "CLAIMS_AUDIT_EVERY",
    or_none(optional(values.duration)),
    "",
    "How often upkeep compares users' claims with Firestore, such as 12h or 1d. Empty means never. "
    "Each time costs a few reads a user.",
    section=Section.UPKEEP,
    starter={"claims": "1d"},
)
