"""Reads the claims' params."""

from firestore_relay.settings import params as p
from firestore_relay.settings.claims.model import Claims
from firestore_relay.settings.reader import Reader


def read_claims(read: Reader) -> Claims:
    """Returns the claims' settings, and reports problems and warnings to the reader."""
    shop_users, erp_users = read(p.SHOP_USERS_COLLECTION), read(p.ERP_USERS_COLLECTION)
    customers, email_field = read(p.SHOP_CUSTOMERS_COLLECTION), read(p.SHOP_EMAIL_FIELD)
    expiry_field = read(p.CLAIMS_EXPIRY_FIELD)
    claims = Claims(
        shop_users=shop_users,
        user_field=read(p.SHOP_USER_ID_FIELD),
        customer_field=read(p.SHOP_CUSTOMER_ID_FIELD),
        approved_when=read(p.SHOP_APPROVED_WHEN),
        admin_when=read(p.SHOP_ADMIN_WHEN),
        erp_users=erp_users,
        settings_document=read(p.CLAIMS_SETTINGS_DOCUMENT),
        signals=read(p.CLAIMS_SIGNAL_COLLECTION),
        revoke_on_loss=read(p.REVOKE_TOKENS_ON_ACCESS_LOSS),
        approved_if=read(p.SHOP_APPROVED_IF),
        admin_if=read(p.SHOP_ADMIN_IF),
        erp_active_if=read(p.ERP_ACTIVE_IF),
        role_field=read(p.SHOP_ROLE_FIELD),
        names=read(p.CLAIM_NAMES),
        overflow_claim=read(p.CLAIMS_OVERFLOW_CLAIM),
        profiles=read(p.USER_CLAIMS_COLLECTION),
        mirrored=read(p.USER_CLAIMS_FIELDS),
        callable=read(p.CLAIMS_REFRESH_CALLABLE),
        state=read(p.STATE_COLLECTION),
        customers=customers if shop_users else None,
        email_field=email_field if shop_users else None,
        expiry_field=expiry_field if shop_users or erp_users else None,
        follows_accounts=read(p.FOLLOW_ACCOUNTS),
    )
    if any(read.is_set(param) for param in p.CORE if param.section is p.Section.CLAIMS):
        from firestore_relay.settings.claims.checks import check_claims

        check_claims(read, claims)
    return claims
