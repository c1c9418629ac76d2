"""Works out the claims that a user should have, as a pure function of what Firestore grants."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from firestore_relay.adapters.auth import CustomClaims, encode_claims
from firestore_relay.settings.claims.model import Claims

MAX_BYTES = 1000
_APP_TYPES = ("erp", "shop")
sorted_json = json.JSONEncoder(sort_keys=True).encode  # json.dumps would build this at each call.


# One thing that a user may be: ("staff",), ("members", customer), ("admins", customer) or
# ("roles", customer, role).
Right = tuple[str, ...]
Rights = Mapping[Right, datetime]  # Each with the time at which it ends.
NEVER = datetime(9999, 12, 31, tzinfo=UTC)


class Access(NamedTuple):
    """Holds what Firestore grants one user."""

    erp: bool = False
    customers: frozenset[str] = frozenset()
    admin_of: frozenset[str] = frozenset()
    roles: frozenset[tuple[str, str]] = frozenset()  # Customer and role.
    mirrored: frozenset[tuple[str, str]] = frozenset()  # Name and JSON.
    ends: frozenset[tuple[Right, datetime]] = frozenset()  # Of the rights that end.

    @classmethod
    def total(cls, parts: Iterable["Access"]) -> "Access":
        """Adds up these grants. A right lasts as long as any of them grants it."""
        parts = list(parts)
        erp, *sets = zip(cls(), *parts, strict=True)
        total = cls(any(erp), *(frozenset().union(*each) for each in sets))
        if not total.ends:
            return total
        latest = dict(sorted(right for part in parts for right in part.rights().items()))
        return total._replace(ends=frozenset((right, end) for right, end in latest.items() if end < NEVER))

    @classmethod
    def of_rights(cls, rights: Rights) -> "Access":
        """Builds the access that holds these rights."""

        def of_kind(kind: str, keys: int) -> list[Any]:
            return [right[1:] for right in rights if right[:1] == (kind,) and len(right) == keys + 1]

        members, admins = (frozenset(each for (each,) in of_kind(kind, 1)) for kind in ("members", "admins"))
        ends = frozenset((right, end) for right, end in rights.items() if end < NEVER)
        return cls(("staff",) in rights, members, admins, frozenset(of_kind("roles", 2)), ends=ends)

    def rights(self) -> Rights:
        """Returns each right, with the time at which it ends."""
        rights: list[Right] = [("staff",)] if self.erp else []
        rights += [("members", customer) for customer in self.customers]
        rights += [("admins", customer) for customer in self.admin_of]
        rights += [("roles", *pair) for pair in self.roles]
        return dict.fromkeys(rights, NEVER) | dict(self.ends)

    def until(self, end: datetime) -> "Access":
        """Returns the same rights, all ending at that time."""
        return self._replace(ends=frozenset((right, end) for right in self.rights())) if end < NEVER else self

    @property
    def next_end(self) -> datetime | None:
        """Returns the first time at which one of the rights ends, if any does."""
        return min((end for _, end in self.ends), default=None)

    def exceeds(self, other: "Access") -> bool:
        """Says whether this access has a right that the other lacks, or has it for longer."""
        return self.total([self, other]) != other


NOTHING = Access()


class Wanted(NamedTuple):
    """Holds the claims that a user should have, with other writers' claims among them."""

    claims: CustomClaims
    complete: bool  # False if something rightful did not fit.


class Policy:
    """Turns access into claims, under the configured names and within Auth's size limit."""

    def __init__(self, settings: Claims) -> None:
        self._names = names = settings.names
        self._shop = bool(settings.shop_users)
        self._erp = bool(settings.erp_users)
        self._roles = bool(settings.role_field)
        self._overflow = settings.overflow_claim
        self._mirrored = mirrored = settings.mirrored if settings.profiles else ()
        # The claims of a collection that is not configured are left as they are.
        shop = [names.customers, names.admin_of, names.roles if self._roles else None, self._overflow]
        self._managed = [*filter(None, shop if self._shop else []), *mirrored]

    def wanted(self, current: CustomClaims, access: Access) -> Wanted:
        """Returns the claims for this access. Parts join in a fixed order, so all instances agree."""
        name = self._names.app_type
        erp = access.erp if self._erp else current.get(name) == "erp"
        shop = bool(access.customers) if self._shop else current.get(name) == "shop"
        ours = self.owned(current)
        claims = {key: value for key, value in current.items() if key not in ours}
        if (erp or shop) and (self._erp or self._shop):
            if not _fits(typed := claims | {name: "erp" if erp else "shop"}):
                return Wanted(claims, complete=False)
            claims = typed

        complete = True
        for field, text in sorted(access.mirrored):
            if _fits(larger := claims | {field: json.loads(text)}):
                claims = larger
            else:
                complete = False

        listed, all_fit = self._with_customers(claims, access)
        if not all_fit and self._overflow and _fits(flagged := claims | {self._overflow: True}):
            listed, _ = self._with_customers(flagged, access)
        return Wanted(listed, complete and all_fit)

    def owned(self, claims: CustomClaims) -> CustomClaims:
        """Returns the claims that we manage. An app type that we never write is somebody else's."""
        names = self._managed
        if (self._erp or self._shop) and claims.get(self._names.app_type) in _APP_TYPES:
            names = [self._names.app_type, *names]
        return {name: claims[name] for name in names if name in claims}

    def customers(self, claims: CustomClaims) -> list[str]:
        """Returns the customers that these claims list."""
        return [each for each in _as_list(claims.get(self._names.customers)) if isinstance(each, str)]

    def overflows(self, claims: CustomClaims) -> bool:
        """Tells whether these claims say that some customers did not fit."""
        return bool(self._overflow and claims.get(self._overflow))

    def loses_access(self, before: CustomClaims, after: CustomClaims) -> bool:
        """Says whether a token with the claims `before` may open something that `after` does not."""
        name = self._names.app_type
        if before.get(name) in _APP_TYPES and after.get(name) not in ("erp", before[name]):
            return True
        before = self._without_outgrown_roles(before, after)
        keys = (key for key in self._managed if key != self._overflow)
        return any(_shrinks(before.get(key), after.get(key)) for key in keys)

    def removes(self, before: CustomClaims, after: CustomClaims) -> bool:
        """Says whether any claim is taken away, even one that opens nothing that we know of."""
        name = self._names.app_type
        replaced = name in before and before[name] not in _APP_TYPES and before[name] != after.get(name)
        return (
            replaced
            or bool(before.keys() - after.keys() - {self._overflow})
            or self.loses_access(before, after)
        )

    def keeps_mirrored(self, current: CustomClaims, access: Access) -> bool:
        """Says whether this access takes nothing from the mirrored claims, which no signal shows."""
        wanted = self.wanted(current, access).claims
        return not any(_shrinks(current.get(name), wanted.get(name)) for name in self._mirrored)

    def _without_outgrown_roles(self, before: CustomClaims, after: CustomClaims) -> CustomClaims:
        """Leaves out the roles at customers whose admin the user becomes, since a promotion is no loss."""
        if not (self._roles and isinstance(roles := before.get(self._names.roles), dict)):
            return before
        was_admin, is_admin = (_as_list(each.get(self._names.admin_of)) for each in (before, after))
        kept = {at: names for at, names in roles.items() if at in was_admin or at not in is_admin}
        return before | {self._names.roles: kept}

    def _with_customers(self, claims: CustomClaims, access: Access) -> tuple[CustomClaims, bool]:
        names, roles, all_fit = self._names, defaultdict(list), True
        for customer, role in sorted(access.roles):
            roles[customer].append(role)
        for customer in sorted(access.customers):
            admin = [customer] if customer in access.admin_of else []
            larger = claims | {
                names.customers: [*claims.get(names.customers, ()), customer],
                names.admin_of: [*claims.get(names.admin_of, ()), *admin],
            }
            if self._roles:
                larger[names.roles] = claims.get(names.roles, {}) | {customer: roles[customer]}
            if _fits(larger):
                claims = larger
            else:
                all_fit = False
        return claims, all_fit


def same(one: Any, other: Any) -> bool:
    """Says whether two values are equal as JSON, in which true is not 1."""
    return bool(one == other) and sorted_json(one) == sorted_json(other)


def _shrinks(before: Any, after: Any) -> bool:
    if isinstance(before, list):
        return any(item not in _as_list(after) for item in before)
    if isinstance(before, dict):
        return any(_shrinks(v, after.get(k) if isinstance(after, dict) else None) for k, v in before.items())
    return bool(before) and not same(before, after)


def _as_list(claim: object) -> list[object]:
    return claim if isinstance(claim, list) else []


def _fits(claims: CustomClaims) -> bool:
    return len(encode_claims(claims)) <= MAX_BYTES
