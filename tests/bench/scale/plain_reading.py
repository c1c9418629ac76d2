"""Fetches and decodes a command's input, does nothing with it, and prints how many items it had.

Each argument is `documents=PATTERN`, `document=PATH`, `rows=CONDITION`, `accounts=`, `account=UID` or
`files=GLOB`. It imports only the clients that it needs.
"""

import gc
import os
import sys
from pathlib import Path

import orjson

from firestore_relay.registry import FEATURES, services_for
from firestore_relay.settings.load import load_settings
from firestore_relay.settings.paths import CollectionPattern

gc.disable()  # The commands spare themselves its search through the clients too.
services = services_for(load_settings(os.environ, FEATURES))


def documents(pattern):
    from firestore_relay.changelog.values import with_data

    return with_data(services.firestore("(default)").scan(CollectionPattern.parse(pattern), parsed=False))


def document(path):
    return filter(None, [services.firestore("(default)").get(path).document])


def rows(condition):
    export = services.settings.exports["default"]
    for row in services.bigquery(export).select(f"SELECT * FROM `{export.changelog}` WHERE {condition}"):
        yield orjson.loads(row["data"] or "null")


def accounts(token):
    while token is not None:
        page, token = services.auth().page(token or None)
        yield from page


def account(uid):
    yield services.auth().account(uid)


def files(pattern):
    return (path.read_bytes() for path in Path().glob(pattern) if path.is_file())


_READERS = {each.__name__: each for each in (documents, document, rows, accounts, account, files)}
_SOURCES = (argument.split("=", 1) for argument in sys.argv[1:])
print(sum(1 for kind, which in _SOURCES for _ in _READERS[kind](which)))
gc.freeze()
