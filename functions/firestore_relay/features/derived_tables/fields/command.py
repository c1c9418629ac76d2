"""Implements the command `fields`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import click

from firestore_relay.changelog.events import split_name
from firestore_relay.changelog.values import with_data
from firestore_relay.cli import context, output
from firestore_relay.core import wording
from firestore_relay.core.errors import SettingsError
from firestore_relay.features.derived_tables.fields.survey import FoundField, ValueShape, fields_of
from firestore_relay.features.derived_tables.keys import is_id
from firestore_relay.features.derived_tables.typed.model import MAX_TABLES
from firestore_relay.importing.sample import sample_collections
from firestore_relay.settings.collections import collection_name, collection_of
from firestore_relay.settings.envfile import env_line
from firestore_relay.settings.loop_guard import DEFAULT_BACKUPS
from firestore_relay.settings.model import Settings
from firestore_relay.settings.params import EXCLUDE_FIELDS
from firestore_relay.settings.paths import ANY_DEPTH, ANY_ID, CollectionPattern, Wildcard, exported_collection

_NAMED_AFTER_IDS = "(collections named after ids)"


@context.command()
@click.argument("collections", metavar="[COLLECTION]...", nargs=-1)
@click.option(
    "--sample",
    type=click.IntRange(1, 5000),
    default=200,
    show_default=True,
    help="About how many documents to read of each collection. Firestore bills each read.",
)
@context.project_option
@context.json_option
def fields(collections: tuple[str, ...], sample: int, project: str | None, as_json: bool) -> bool:
    """List each collection's fields and types from a sample, and mark personal data and secrets.

    It reads only Firestore, so it works before anything is exported. COLLECTION is such as users/*/orders.
    """
    services = context.open_services(project)
    settings = services.settings
    firestore = services.firestore(settings.database)
    output.note(f"Source: {firestore.root}")
    shapes: dict[str, ValueShape] = defaultdict(ValueShape)
    with output.progress() as show:
        for pattern in list(map(_pattern, collections)) or [_all_but_ours(settings)]:
            found = sample_collections(
                firestore, pattern, per_collection=sample, max_reads=sample * MAX_TABLES
            )
            for document, _, decoded in with_data(((each, None) for each in found), typed=True):
                collection = collection_of(split_name(document.name)[1])
                collection = _NAMED_AFTER_IDS if any(map(is_id, collection.split("/"))) else collection
                shapes[collection].add(decoded.data, decoded.hints, has_hints=True)
                show(f"Sampling {collection}")
    listed = {collection: list(fields_of(shape)) for collection, shape in sorted(shapes.items())}
    line = _hiding_line(listed, settings)

    if as_json:
        described = {
            collection: {
                "documents": shapes[collection].kinds.total(),
                "fields": [
                    {"field": e.name, "types": e.types, "looks_like": e.concern} for e in found_fields
                ],
            }
            for collection, found_fields in listed.items()
        }
        output.as_json({"collections": described, "hide_with": line})
        return True
    for collection, found_fields in listed.items():
        documents = wording.count(shapes[collection].kinds.total(), "document")
        output.say(f"{output.one_line(collection)}, from {documents}:")
        output.table(["Field", "Types", "Looks like"], map(_row, found_fields))
        output.say()
    if line:
        output.say(
            f"The marks are guesses. To keep those fields out of BigQuery, put this into .env:\n{line}"
        )
    elif not listed:
        output.say("No documents were found.")
    return True


def _pattern(text: str) -> CollectionPattern:
    try:
        parts = collection_name(text).split("/")
    except ValueError as fix:
        raise SettingsError(f"{text}: {fix}.") from None
    return CollectionPattern([Wildcard(f"id{n}") if part == ANY_ID else part for n, part in enumerate(parts)])


def _all_but_ours(settings: Settings) -> CollectionPattern:
    ours = filter(None, (settings.buffering.backup, settings.state, settings.claims.signals))
    return exported_collection(ANY_DEPTH).without(
        [[DEFAULT_BACKUPS], *(each.literal_prefix for each in ours)]
    )


def _row(field: FoundField) -> list[object]:
    types = ", ".join(f"{name} ({count:,})" for name, count in field.types.items())
    return [
        field.name,
        types or "null",
        {"secret": "a secret", "personal": "personal data"}.get(field.concern or ""),
    ]


def _hiding_line(listed: Mapping[str, Sequence[FoundField]], settings: Settings) -> str | None:
    """Adds the marked fields to EXCLUDE_FIELDS as it is. It names only collections that are exported."""
    present = [entry.text for entry in settings.get(EXCLUDE_FIELDS)]
    entries: list[str] = []
    for collection, found in listed.items():
        exports = settings.exports.values()
        if collection == _NAMED_AFTER_IDS or (
            exports and not any(e.collection.can_hold(collection) for e in exports)
        ):
            continue
        prefix = collection if all(c.isalnum() or c in "/*_-" for c in collection) else f"`{collection}`"
        for field in (each for each in found if each.concern and not each.selector.startswith("*")):
            entry = f"{prefix}:{field.selector}"
            if not any(f"{entry}.".startswith(f"{each}.") for each in (*present, *entries)):
                entries.append(entry)
    return env_line(EXCLUDE_FIELDS.name, ", ".join([*present, *entries])) if entries else None
