"""Reads where and as whom the functions run."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from firestore_relay.settings import params as p
from firestore_relay.settings.reader import Reader

MANAGED = p.MANAGED

# https://cloud.google.com/tasks/docs/locations lists these. Google adds more, so others only get a warning.
_TASKS_REGIONS = frozenset(
    """asia-east1 asia-east2 asia-northeast1 asia-northeast2 asia-northeast3 asia-south1 asia-southeast1
    asia-southeast2 australia-southeast1 europe-central2 europe-west1 europe-west2 europe-west3 europe-west6
    northamerica-northeast1 northamerica-northeast2 southamerica-east1 us-central1 us-east1 us-east4 us-south1
    us-west1 us-west2 us-west3 us-west4""".split()  # noqa: SIM905
)
# Cloud Scheduler is known to be in those too, apart from the newest.
_SCHEDULER_REGIONS = _TASKS_REGIONS - {"northamerica-northeast2", "us-south1"}
_NEARBY = {
    "asia": "asia-south1",
    "australia": "australia-southeast1",
    "northamerica": "us-central1",
    "southamerica": "southamerica-east1",
    "us": "us-central1",
}


class Hosting(NamedTuple):
    """The params set these options for every function."""

    memory: int | None = None  # The unit is MiB. None leaves each function its own size.
    min_instances: int = 0
    service_account: str | None = None  # The default account and a managed one have no name here.
    vpc_connector: str | None = None
    vpc_egress: str | None = None
    ingress: str | None = None
    managed: bool = False  # If so, the Firebase CLI makes the account and grants its roles.


def read_hosting(read: Reader) -> Hosting:
    """Reads the params of hosting, and checks them against each other."""
    managed = read(p.SERVICE_ACCOUNT) == MANAGED
    account = None if managed else read(p.SERVICE_ACCOUNT)
    if account and not account.partition("@")[2]:
        account = f"{account.rstrip('@')}@{read.project}.iam.gserviceaccount.com"
    hosting = Hosting(
        memory=read(p.MEMORY),
        min_instances=read(p.MIN_INSTANCES),
        service_account=account,
        vpc_connector=read(p.VPC_CONNECTOR),
        vpc_egress=read(p.VPC_CONNECTOR_EGRESS_SETTINGS),
        ingress=read(p.INGRESS_SETTINGS),
        managed=managed,
    )
    if hosting.min_instances > read(p.MAX_INSTANCES):
        read.refuse(p.MIN_INSTANCES, f"use at most MAX_INSTANCES, which is {read(p.MAX_INSTANCES)}")
    if hosting.vpc_egress and not read.is_set(p.VPC_CONNECTOR):
        read.warnings.append("VPC_CONNECTOR_EGRESS_SETTINGS has no effect without VPC_CONNECTOR.")
    if read.is_set(p.UPKEEP_SCHEDULE) and (region := read(p.DATABASE_REGION)) not in _SCHEDULER_REGIONS:
        read.warnings.append(_may_lack(region, "Scheduler", "upkeep"))
    return hosting


def is_deployed() -> bool:
    """Says whether this process is a function that the Firebase CLI deployed, which sets this variable."""
    return "EVENTARC_CLOUD_EVENT_SOURCE" in os.environ


def can_host(region: str) -> bool:
    """Says whether the region is known to have both Cloud Tasks and Cloud Scheduler."""
    return region in _SCHEDULER_REGIONS


def region_warnings(region: str) -> Iterator[str]:
    """Warns of a region in which a queue may not be possible."""
    if region not in _TASKS_REGIONS:
        yield _may_lack(region, "Tasks", "the queue")


def _may_lack(region: str, service: str, user: str) -> str:
    nearby = _NEARBY.get(region.partition("-")[0], "europe-west1")
    return (
        f"Cloud {service} may not be offered in {region}, and {user} cannot be deployed without it. If "
        f"`gcloud {service.lower()} locations list` lacks that region, set DATABASE_REGION={nearby} or "
        "another that it has. The triggers work from any region."
    )
