"""The functions of firestore-relay. Their params are in .env, and a function that those leave off is not
deployed. Each decorator takes Firebase's options, such as memory=2048, and Functions() takes them for all.
"""

from firestore_relay import Event, Functions

relay = Functions()


@relay.on_exported_document_written()
def export_to_bigquery(event: Event) -> None:
    relay.export_change(event)


@relay.on_row_dispatched()
def sync_bigquery(body: bytes, retry_count: int) -> bool:
    return relay.insert_queued_row(body, retry_count)


@relay.on_shop_user_written()
def on_shop_user_permission_changed(event: Event) -> None:
    relay.sync_shop_claims(event)


@relay.on_customer_written()
def on_customer_document_changed(event: Event) -> None:
    relay.sync_customer_claims(event)


@relay.on_erp_user_created()
def on_erp_user_document_created(event: Event) -> None:
    relay.sync_erp_claims(event)


@relay.on_erp_user_deleted()
def on_erp_user_document_deleted(event: Event) -> None:
    relay.sync_erp_claims(event)


@relay.on_erp_user_updated()
def on_erp_user_document_updated(event: Event) -> None:
    relay.sync_erp_claims(event)


@relay.on_user_claims_written()
def on_user_claims_document_changed(event: Event) -> None:
    relay.sync_user_claims(event)


@relay.on_account_created()
def on_account_created(event: Event) -> None:
    relay.sync_new_account(event)


@relay.on_account_deleted()
def on_account_deleted(event: Event) -> None:
    relay.close_deleted_account(event)


@relay.on_refresh_called()
def refresh_claims(uid: str) -> dict[str, bool]:
    return {"changed": relay.refresh_user(uid)}


@relay.on_claims_dispatched()
def relay_claims(body: bytes, retry_count: int) -> bool:
    return relay.recompute_queued_claims(body, retry_count)


@relay.on_expiry_dispatched()
def relay_expiry(body: bytes, retry_count: int) -> bool:
    return relay.end_expired_access(body)


@relay.on_job_step_dispatched()
def relay_jobs(body: bytes, retry_count: int) -> bool:
    return relay.run_job_step(body, retry_count)


@relay.on_upkeep_schedule()
def upkeep() -> None:
    relay.run_upkeep()
