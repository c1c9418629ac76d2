"""The `upkeep` of main.py with another calendar, since retention counts in days and a soak lasts minutes.

Every run prunes, and the request's header says where the days of retention begin. A typed table that
failed is tried again after seconds. Nothing else changes.
"""

from datetime import UTC, datetime, timedelta

import main
from firestore_relay.features.derived_tables.typed import model
from firestore_relay.features.retention import feature, prune

model._FIRST_WAIT, model._LONGEST_WAIT = timedelta(seconds=1), timedelta(seconds=4)


def upkeep(request):
    cutoff = datetime.fromisoformat(request.headers["x-retention-begins"])
    feature.timedelta = lambda days: timedelta(0)
    prune.timedelta = lambda days: datetime.now(UTC) - cutoff
    return main.upkeep(request)
