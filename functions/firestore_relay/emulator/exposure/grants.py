"""Makes up the documents that grant access, and the writes with which a user could grant too much."""

import itertools
import math
import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

from firestore_relay.claims.directory import Directory
from firestore_relay.claims.sources.customers import customer_fields
from firestore_relay.claims.sources.shop import ShopUsers
from firestore_relay.claims.sources.source import GrantSource
from firestore_relay.emulator.exposure.database import TrialDatabase
from firestore_relay.emulator.exposure.guesses import (
    ADDRESS,
    NOW,
    OTHER,
    OWN_CUSTOMER,
    PLAIN_ROLE,
    USER,
    Fields,
    values_named_in,
)
from firestore_relay.emulator.exposure.users import MEMBERSHIP_END, Effect, TrialUser
from firestore_relay.settings.claims.model import Claims
from firestore_relay.settings.conditions.expression import Expression
from firestore_relay.settings.paths import CollectionPattern
from firestore_relay.settings.values import Condition, FieldPath

# Choices describe one form of a collection's documents, by the values that each field can have.
Choices = Mapping[FieldPath, Sequence[Any]]

_ABSENT = object()
_CUSTOMERS = (OTHER, OWN_CUSTOMER)
_ADDRESSES = (ADDRESS, "other@example.com")
_ROLES = (PLAIN_ROLE, "editor")
_ENDED = datetime(2000, 1, 1, tzinfo=UTC)
# Past this many combinations of values, a seeded sample of them is judged.
_MOST_DOCUMENTS = 500
# So many pairs of a permission and a customer are judged in search of one that grants access.
_MOST_PAIRS = 20_000


class GrantingCollection:
    """Holds made-up documents of each form at each path of a collection that grants access."""

    def __init__(
        self,
        pattern: CollectionPattern,
        paths: Sequence[str],
        forms: Sequence[Choices],
        effect: Callable[[str, Fields], Effect],
    ) -> None:
        self.pattern = pattern
        self.paths = paths
        self.forms = forms
        self.effect = effect
        self._documents = [
            (path, [(fields, effect(path, fields)) for fields in _made_up_documents(form)])
            for path, form in itertools.product(paths, forms)
        ]

    def with_permissions(self, user: TrialUser) -> TrialUser:
        """Gives the user the documents that grant their access, for rules that read those themselves."""
        needed = ("admins" if user.is_admin else "members", OWN_CUSTOMER)
        permissions = {
            path: fields
            for path, documents in self._documents
            if OTHER not in path  # No rule can find those from the uid and the customer.
            for fields, effect in sorted(documents, key=lambda each: len(each[0]))
            if needed in effect.own and user.fits(effect) and not effect.others
        }
        return user._replace(documents={**user.documents, **permissions})

    def forbidden_writes(self, user: TrialUser) -> Iterator[tuple[str, Fields | None, list[Fields]]]:
        """Yields each path and state in which the user may find a document, with the edits to try on it."""
        for path, documents in self._documents:
            states = (each for each in documents if user.fits(each[1]) and _suits_id(path, each[1]))
            for before, had in [(None, Effect()), *_typical(states)]:
                by_gain: dict[object, list[Fields]] = defaultdict(list)
                for after, effect in documents:
                    for gain in user.gains(had, effect):
                        # One role stands for all roles, since the roles that the rules name are tried too.
                        by_gain[gain.right[:2], gain.for_writer].append(after)
                # Rules that name the fields which may change are most likely to allow the smallest edit.
                edits = [min(each, key=partial(_distance, before or {})) for each in by_gain.values()]
                if edits:
                    yield path, before, [edit for n, edit in enumerate(edits) if edit not in edits[:n]]


def granting_collections(claims: Claims, database: TrialDatabase, rules: str) -> Iterator[GrantingCollection]:
    """Yields each collection that grants access under these settings."""
    directory = Directory(database.firestore, claims)

    def collection(source: GrantSource, forms: Sequence[Choices]) -> GrantingCollection:
        def effect(path: str, fields: Fields) -> Effect:
            return Effect.of(source.read(database.document(path, fields)))

        return GrantingCollection(source.collection, paths_in(source.collection), forms, effect)

    if directory.erp:
        yield collection(directory.erp, [{**_meeting(claims.erp_active_if), **_ending(claims)}])
    if directory.profiles:
        yield collection(
            directory.profiles, [{(name,): [_ABSENT, "admin", True]} for name in claims.mirrored]
        )
    if directory.shop:
        yield from _permissions_and_customers(directory.shop, claims, database, rules)


def paths_in(collection: CollectionPattern, further: Iterable[tuple[str | None, str]] = ()) -> list[str]:
    """Makes up documents' paths, with the user's uid as none of the ids, as each of them, and as all.

    `further` names wildcards, each with another id to try there.
    """
    segments = [*collection.segments, None]
    places = [place for place, segment in enumerate(segments) if not isinstance(segment, str)]

    def path(ids: Mapping[int, str]) -> str:
        parts = [s if isinstance(s, str) else ids.get(place, OTHER) for place, s in enumerate(segments)]
        if len(parts) % 2:  # The pattern has a {name=**}, which must then stand for two segments.
            many = next(place for place in places if getattr(segments[place], "many", False))
            parts.insert(many, OTHER)
        return "/".join(parts)

    choices = [*({place: USER} for place in reversed(places)), dict.fromkeys(places, USER), {}]
    for wildcard, id_ in further:
        if wildcard:
            choices += [ids | {places[collection.names.index(wildcard)]: id_} for ids in choices]
    return list(dict.fromkeys(map(path, choices)))


def with_every_field(choices: Choices) -> Fields:
    """Makes up one document that lacks none of the fields."""
    return {field: next(v for v in values if v is not _ABSENT) for field, values in choices.items()}


def _permissions_and_customers(
    shop: ShopUsers, claims: Claims, database: TrialDatabase, rules: str
) -> Iterator[GrantingCollection]:
    """Yields each of the two collections as if the other held a document that lets it grant access."""
    further = [(claims.customer_wildcard, OWN_CUSTOMER), *((claims.email_wildcard, a) for a in _ADDRESSES)]
    paths, forms = paths_in(shop.collection, further), list(_permission_forms(claims))
    # Apps often join a permission's two ids into its own, as in uid + '_' + customerId.
    if not shop.collection.document and re.search(r"""['"]_|_['"]""", rules):
        parents = dict.fromkeys(path.rpartition("/")[0] for path in paths)
        ids = [joined for each in _CUSTOMERS for joined in (f"{each}_{USER}", f"{USER}_{each}")]
        paths += [f"{parent}/{id_}" for parent in parents for id_ in ids]

    def effect(path: str, permission: Fields, customer: Fields) -> Effect:
        data = customer_fields(database.document(f"customers/{OTHER}", customer), claims) if customer else {}
        return Effect.of(shop.read(database.document(path, permission), lambda _: data))

    if not claims.customers:
        yield GrantingCollection(shop.collection, paths, forms, partial(effect, customer={}))
        return

    customer_form = _joined(_meeting(condition, "customer") for condition in claims.shop_conditions)
    candidates = (
        (path, permission, customer)
        for form in forms
        for permission in _made_up_documents(form)
        for path in paths
        for customer in _made_up_documents(customer_form)
    )
    granting = (each for each in itertools.islice(candidates, _MOST_PAIRS) if effect(*each).own)
    permission_path, permission, active = next(granting, (paths[0], {}, {}))

    def customers_effect(path: str, customer: Fields) -> Effect:
        rights = effect(permission_path, permission, customer).own
        # The permission is taken to name whichever customer is tried. Its end is not the customer's matter.
        return Effect({(kind, path.rpartition("/")[2], *role): MEMBERSHIP_END for kind, _, *role in rights})

    yield GrantingCollection(shop.collection, paths, forms, partial(effect, customer=active))
    customer_paths = [*paths_in(claims.customers), f"{claims.customers}/{OWN_CUSTOMER}"]
    yield GrantingCollection(claims.customers, customer_paths, [customer_form], customers_effect)


def _suits_id(path: str, effect: Effect) -> bool:
    """Says whether a document names the user and the customer whose ids its own id joins, if it does."""
    id_ = path.rpartition("/")[2]
    is_joined = USER in id_ and id_ != USER
    return not is_joined or (effect.names_user and all(customer in id_ for customer in effect.customers))


def _typical(documents: Iterable[tuple[Fields, Effect]]) -> Iterator[tuple[Fields, Effect]]:
    """Picks the smallest and the largest of the documents that name the same people and grant them alike."""
    alike: dict[object, list[tuple[Fields, Effect]]] = defaultdict(list)
    for fields, effect in documents:
        own = frozenset((right, end) for right, end in effect.own.items() if right[0] != "roles")
        alike[effect.names_user, effect.customers, own, bool(effect.others)].append((fields, effect))
    for group in alike.values():
        smallest, largest = (pick(group, key=lambda each: len(each[0])) for pick in (min, max))
        yield from [smallest] if smallest is largest else [smallest, largest]


def _permission_forms(claims: Claims) -> Iterator[Choices]:
    approval = _meeting(claims.approved_if) if claims.approved_if else _equal_to(claims.approved_when)
    admin_role = _meeting(claims.admin_if) if claims.admin_if else _equal_to(claims.admin_when)
    roles_in_ids = claims.role_field in (claims.user_field, claims.customer_field)
    roles = {claims.role_field: [_ABSENT, *_ROLES]} if claims.role_field and not roles_in_ids else {}
    conditions = _joined([approval, admin_role, roles, _ending(claims)])

    # Each form gives the values with which a field can name one id.
    forms: list[Callable[[str], list[Any]]] = [lambda id_: [id_]]
    if claims.rich_ids and not (claims.user_wildcard and claims.customer_wildcard):
        entries = _ROLES if roles_in_ids else [True]
        forms += [lambda id_: [[id_]], lambda id_: [{id_: entry} for entry in entries]]
    for form in forms:
        ids: dict[FieldPath, list[Any]] = {}
        if not claims.user_wildcard:
            ids[claims.user_field] = [*form(USER), *form(OTHER)]
        if not claims.customer_wildcard:
            ids[claims.customer_field] = [*form(OTHER), *form(OWN_CUSTOMER), _ABSENT]
        yield ids | {field: values for field, values in conditions.items() if field not in ids}
    if claims.email_field:
        ids = {} if claims.email_wildcard else {claims.email_field: [*_ADDRESSES]}
        if not claims.customer_wildcard:
            ids[claims.customer_field] = [*_CUSTOMERS]
        yield {**conditions, **ids, claims.user_field: [_ABSENT, None]}


def _equal_to(condition: Condition) -> Choices:
    truth = {"true": True, "false": False}.get(condition.value.lower())
    return {condition.field: [_ABSENT, *([condition.value, "pending"] if truth is None else [True, False])]}


def _ending(claims: Claims) -> Choices:
    return {claims.expiry_field: [_ABSENT, NOW, _ENDED]} if claims.expiry_field else {}


def _joined(parts: Iterable[Choices]) -> dict[FieldPath, list[Any]]:
    joined: dict[FieldPath, list[Any]] = defaultdict(list)
    for choices in parts:
        for field, values in choices.items():
            joined[field] += [value for value in values if value not in joined[field]]
    return joined


def _meeting(expression: Expression | None, variable: str = "data") -> Choices:
    text = expression.text if expression else ""
    named = _joined(values_named_in(text, USER, variable, customer) for customer in _CUSTOMERS)
    return {field: [_ABSENT, *values, True, False] for field, values in named.items()}


def _made_up_documents(choices: Choices) -> Iterator[Fields]:
    """Yields each combination of the values, or a sample of them."""
    combinations: Iterator[Sequence[Any]] = itertools.product(*choices.values())
    if math.prod(map(len, choices.values())) > _MOST_DOCUMENTS:
        draw = random.Random(0)
        combinations = ([*map(draw.choice, choices.values())] for _ in range(_MOST_DOCUMENTS))
    for values in combinations:
        yield {field: value for field, value in zip(choices, values, strict=True) if value is not _ABSENT}


def _distance(one: Fields, other: Fields) -> int:
    return sum(one.get(field, _ABSENT) != other.get(field, _ABSENT) for field in {*one, *other})
