"""Finds the users whom a customer's document concerns."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from firestore_relay.changelog.forms import Json
from firestore_relay.claims.fan_out import Recomputation
from firestore_relay.claims.permissions import PermissionDocument
from firestore_relay.claims.policy import NOTHING
from firestore_relay.claims.sources.shop import ShopUsers
from firestore_relay.core.deadline import Deadline


class CustomerChange(NamedTuple):
    """Holds the fields that conditions read, before and after a write. None stands for no document."""

    before: Json | None
    after: Json | None


def affected_members(
    shop: ShopUsers, customer: str, change: CustomerChange | None, deadline: Deadline
) -> Recomputation:
    """Finds the members whose access the change alters, or all members if it is None. It never calls Auth.

    A member from before the first deploy is on no list yet. They are added to theirs, unless the change
    leaves them nothing.
    """
    loses: dict[str, bool] = defaultdict(bool)
    permissions, invitations = defaultdict(set), []
    for before, after in _readings(shop, customer, change, deadline):
        for uid in after.uids:
            old, new = before.grant(uid), after.grant(uid)
            if old != new or not change:
                loses[uid] |= not change or old.exceeds(new)
                if new != NOTHING or not change:
                    permissions[uid].add(after.path)
        if after.address and (not change or before.grant_to_invitee() != after.grant_to_invitee()):
            invitations.append(after)

    if shop.candidates:
        shop.candidates.complete(permissions)
    unbound = defaultdict(set)
    if shop.invitations and invitations:
        bindings = shop.invitations.bindings.of_invitations(invitations)
        for each in invitations:
            if each.address and each.path not in bindings:
                unbound[each.address].add(each.path)
        shop.invitations.complete(unbound)
        holders = (*(each.uid for each in bindings.values()), *shop.invitations.holders(None, unbound))
        loses |= dict.fromkeys(filter(None, holders), True)
    return Recomputation(
        losing=[uid for uid, lost in loses.items() if lost],
        others=[uid for uid, lost in loses.items() if not lost],
        addresses=list(unbound),
    )


def _readings(
    shop: ShopUsers, customer: str, change: CustomerChange | None, deadline: Deadline
) -> Iterator[tuple[PermissionDocument, PermissionDocument]]:
    """Yields each of the customer's permissions, under the customer's former and new document."""
    old, new = ({customer: fields}.get for fields in change or (None, None))
    for document in shop.naming_customer(customer):
        deadline.check()
        before, after = shop.read(document, old), shop.read(document, new)
        if before and after and customer in after.customers:
            yield before, after
