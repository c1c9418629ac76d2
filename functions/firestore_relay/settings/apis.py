"""Lists the Google APIs that the chosen features call, beyond those that any function needs."""

from firestore_relay.settings.model import Settings


def required_apis(settings: Settings) -> dict[str, str]:
    """Returns each API that must be enabled, with the reason."""
    exports = settings.exports.values()
    needs = (
        ("firestore", True, "Reads and writes documents."),
        ("bigquery", exports, "Holds the changelog."),
        (
            "cloudtasks",
            exports or settings.state or settings.claims.enabled,
            "Queues rows, changes of claims and the steps of jobs.",
        ),
        ("cloudscheduler", settings.upkeep.schedule, "Runs upkeep."),
        ("identitytoolkit", settings.claims.enabled, "Sets custom claims."),
        ("eventarcpublishing", any(export.channel for export in exports), "Publishes custom events."),
        ("cloudkms", any(export.kms_key for export in exports), "Encrypts the tables."),
        ("secretmanager", any(export.privacy.hashed for export in exports), "Holds HASH_KEY."),
        ("vpcaccess", settings.hosting.vpc_connector, "Connects the functions to a VPC."),
    )
    return {f"{api}.googleapis.com": reason for api, needed, reason in needs if needed}
