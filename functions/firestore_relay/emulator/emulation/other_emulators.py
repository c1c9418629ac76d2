"""Decides which of the emulators that firebase.json lists run beside ours."""

from typing import Any, NamedTuple

from firestore_relay.core.errors import RelayError
from firestore_relay.emulator import tools
from firestore_relay.settings.codebase import Codebase, section

# The ports are firebase-tools' defaults.
OTHER_PORTS = {"storage": 9199, "database": 9000, "pubsub": 8085, "hosting": 5000, "ui": 4000}
_NOT_STARTED = {
    "apphosting": "it runs your app's own dev server",
    "dataconnect": "it writes its database and generated code into your project",
    "extensions": "it fetches each extension with your login",
}


class OtherEmulators(NamedTuple):
    """Lists the emulators that start besides Auth, Firestore and Functions."""

    names: list[str]
    config: dict[str, Any]  # Their sections of firebase.json.
    warnings: list[str]  # Why each of the listed others does not start.


def listed_emulators(codebase: Codebase) -> list[str]:
    """Returns the emulators in firebase.json that `emulate` can start and does not need itself."""
    listed = codebase.config.get("emulators", {})
    return [name for name in OTHER_PORTS if name in listed and listed[name].get("enabled", True)]


def install_other_emulators(codebase: Codebase, *, with_ui: bool) -> OtherEmulators:
    """Installs the listed emulators. One that cannot run is left out, so that the rest still do."""
    reasons = {
        name: why for name, why in _NOT_STARTED.items() if name in codebase.config.get("emulators", {})
    }
    names = [name for name in listed_emulators(codebase) if with_ui or name != "ui"]
    for name in names:
        if name == "hosting":
            sites = section(codebase.root, codebase.config, name)
            if not sites or any("source" in site for site in sites):
                reasons[name] = 'it serves only sites that have a "public" folder in firebase.json'
            continue
        try:
            tools.download_emulator(name)
        except RelayError as error:
            reasons[name] = f"it could not be downloaded ({str(error).strip().splitlines()[-1]})"
    names = [name for name in names if name not in reasons]
    warnings = [
        f"The {name} emulator is not running, since {why}. After `firestore-relay prepare`, a plain "
        "`firebase emulators:start` starts it and runs the export too."
        for name, why in reasons.items()
    ]
    config = {name: codebase.config[name] for name in names if name in codebase.config}
    return OtherEmulators(names, config, warnings)
