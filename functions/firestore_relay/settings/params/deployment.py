"""The params of the functions themselves."""

from firestore_relay.settings import values
from firestore_relay.settings.params.definition import CONCURRENCY, Param, Section
from firestore_relay.settings.values import integer, keyword, optional, or_none, switch

DATABASE_REGION = Param(
    "DATABASE_REGION",
    values.region,
    "us-central1",
    "The database's location, where the functions run too. nam5 and nam7 mean us-central1, and eur3 means "
    "europe-west1.",
    starter={"common": ""},
)
MAX_INSTANCES = Param(
    "MAX_INSTANCES",
    integer(1, 1000),
    "20",
    f"The instance cap of each function. An instance handles {CONCURRENCY} events at once. Cloud Run "
    "refuses a cap over the region's quota, which can be as low as 10 in a new project.",
    starter={"common": "10"},
)
THREADS = Param(
    "THREADS",
    integer(1, 1000),
    str(CONCURRENCY),
    f"The request threads of an instance. A deploy needs at least the concurrency, {CONCURRENCY}: requests "
    "that wait for a thread time out and are replayed.",
)
LOG_LEVEL = Param(
    "LOG_LEVEL",
    keyword("debug", "info", "warn", "error", "silent"),
    "info",
    "How much the functions log: debug, info, warn, error or silent. With silent, the log-based alerts "
    "never fire.",
)
ALLOW_REAL_SERVICES = Param(
    "ALLOW_REAL_SERVICES",
    switch,
    "false",
    "Lets an emulated Firestore be paired with real services. Test rows then reach real BigQuery, and a "
    "repair against an empty emulator wipes real data.",
)

MEMORY = Param(
    "MEMORY",
    optional(values.memory),
    "",
    "The memory of each function: 256, 512, 1024, 2048 or 4096 MiB, also written as 2GiB. Empty means 1024, "
    "and 512 for the claims. Less than that cannot hold a burst of large documents.",
)
MIN_INSTANCES = Param(
    "MIN_INSTANCES",
    integer(0, 1000),
    "0",
    "Instances of each trigger that are kept warm. Each is billed while it idles.",
)
MANAGED = "MANAGED"
SERVICE_ACCOUNT = Param(
    "SERVICE_ACCOUNT",
    or_none(optional(lambda text: MANAGED if text.upper() == MANAGED else values.service_account(text))),
    "",
    "The account that the functions run as, by name or email address. With MANAGED, the Firebase CLI makes "
    "one and grants it the roles that the params need, on the whole project. Empty means the default "
    "Compute Engine account.",
    starter={"common": MANAGED},
)
VPC_CONNECTOR = Param(
    "VPC_CONNECTOR",
    or_none(optional(values.vpc_connector)),
    "",
    "A Serverless VPC Access connector for the functions' outgoing traffic, by name or full path.",
)
VPC_CONNECTOR_EGRESS_SETTINGS = Param(
    "VPC_CONNECTOR_EGRESS_SETTINGS",
    or_none(optional(keyword("PRIVATE_RANGES_ONLY", "ALL_TRAFFIC"))),
    "",
    "What goes through VPC_CONNECTOR: PRIVATE_RANGES_ONLY or ALL_TRAFFIC. Empty means the former.",
)
INGRESS_SETTINGS = Param(
    "INGRESS_SETTINGS",
    or_none(optional(keyword("ALLOW_ALL", "ALLOW_INTERNAL_ONLY", "ALLOW_INTERNAL_AND_GCLB"))),
    "",
    "From where the functions can be reached: ALLOW_ALL, ALLOW_INTERNAL_ONLY or ALLOW_INTERNAL_AND_GCLB. "
    "Empty means the platform's default.",
)

MIGRATED_FROM = Param(
    "MIGRATED_FROM",
    values.list_of(values.matching(r"(extension|kit):[A-Za-z0-9][\w-]*", "use extension:ID or kit:ID")),
    "",
    "The instances of Google's extension or kit that this export replaces, as extension:ID or kit:ID. "
    "`migrate` sets it, and `status` then says when they can go.",
    section=Section.EXPORT,
)
# These remove an instance of each kind in MIGRATED_FROM. Its id goes into the braces.
UNINSTALL_COMMANDS = {
    "extension": "firebase ext:uninstall {} --immediate",
    "kit": "firebase functions:kits:uninstall --instance {}",
}
