"""Handles the events of `on_customer_document_changed`."""

import hashlib
from contextlib import suppress

from firestore_relay.changelog.events import Event, decode_change, paths_in_header, split_name
from firestore_relay.claims.fan_out import USERS_IN_AN_EVENT, Recomputation
from firestore_relay.claims.policy import same
from firestore_relay.claims.sources.customers import customer_fields
from firestore_relay.claims.sources.shop import ShopUsers
from firestore_relay.core.deadline import Deadline
from firestore_relay.core.errors import ConflictError, ServiceError, SettingsError
from firestore_relay.features.customers.members import CustomerChange, affected_members
from firestore_relay.features.customers.plan import MembersOptions, MembersPlan
from firestore_relay.services import Services


def customer_changed(services: Services, event: Event) -> None:
    """Returns once the members are recomputed, or a job or task has them. Rules see the change first."""
    settings, shop = services.settings.claims, services.directory().shop
    if not (settings.customers and shop):
        raise SettingsError("This function is off, because its param is empty.")
    written = decode_change(event)
    if written.documents:
        sides = (written.before, written.after)
        change = CustomerChange(*(side and customer_fields(side, settings) for side in sides))
        if same(*change):
            return
        paths = [split_name(written.documents[0].name)[1]]
    else:  # Eventarc has dropped the payload.
        change, paths = None, paths_in_header(event)
    deadline = Deadline(services.budget.claims)
    for path in paths:
        if settings.customers.match(path) is not None:
            customer = path.rpartition("/")[2]
            try:
                _recompute(services, shop, customer, change, event["id"], deadline)
            except ServiceError as error:
                services.claims_fan_out().hand_over(
                    Recomputation(customer=customer, event_id=event["id"]), error
                )


def start_members_job(services: Services, customer: str, event_id: str) -> None:
    """Starts the job for a customer whose event could neither find the members nor store a job."""
    _start_job(services, MembersOptions(customer=customer), event_id)


def _recompute(
    services: Services,
    shop: ShopUsers,
    customer: str,
    change: CustomerChange | None,
    event_id: str,
    deadline: Deadline,
) -> None:
    try:
        work = affected_members(shop, customer, change, deadline)
        services.signal_publisher().publish(work.users, deadline)
    except ServiceError:
        _start_job(services, MembersOptions(customer=customer), event_id)
        return
    if max(len(work.users), len(work.addresses)) > USERS_IN_AN_EVENT:
        _start_job(services, MembersOptions(customer=customer, published=True), event_id)
    else:
        work.published = True
        services.claims_fan_out().handle_event(work, deadline)


def _start_job(services: Services, options: MembersOptions, event_id: str) -> None:
    """Starts a job for this event alone, since a running job may be past some of the members."""
    subject = hashlib.sha256(f"{event_id}/{options.customer}".encode()).hexdigest()[:16]
    plan, jobs = MembersPlan(services), services.jobs()
    job_id = f"{plan.kind}-{subject}"
    with suppress(ConflictError):
        jobs.start(plan, [subject], options, scheduled_as=job_id)
        return
    # An earlier delivery stored the job, and may have died before it sent the first task.
    if jobs.get(job_id).state in ("running", "failed"):
        jobs.resume(job_id)
