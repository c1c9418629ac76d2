"""The type of a time that a caller gives, until api.py takes it from settings/times.py."""

from firestore_relay.settings.times import Moment

__all__ = ["Moment"]
