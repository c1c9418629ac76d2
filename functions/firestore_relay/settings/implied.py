"""Changes some defaults if COLLECTION_PATH=** or TYPED_DATASET is set, so that those work alone."""

from collections.abc import Mapping

from firestore_relay.settings.paths import ANY_DEPTH

_UPKEEP = {"STATE_COLLECTION": "relayState", "UPKEEP_SCHEDULE": "every 15 minutes"}
_OFF = ("none", "omit")


def implied_params(environment: Mapping[str, str]) -> Mapping[str, str]:
    """Returns the changed defaults by name. Except for TABLE_ID, they are the values that `init` writes."""

    def text(key: str) -> str:
        return environment.get(key, "").strip().lower()

    if text("COLLECTION_PATH").strip("/") != ANY_DEPTH:
        datasets = (text(key) for key in environment if key.rpartition("__")[2] == "TYPED_DATASET")
        return _UPKEEP if any(dataset not in ("", *_OFF) for dataset in datasets) else {}
    implied = _UPKEEP | {"TABLE_ID": "documents"}
    if text("UPKEEP_SCHEDULE") in _OFF or text("VERIFY_EVERY") in _OFF:
        return implied
    # The first check finds the existing documents missing, and its repair imports them.
    return implied | {"VERIFY_EVERY": "7d", "AUTO_REPAIR": "rows"}
