import json
from functools import partial

import pytest


@pytest.fixture
def provisioned(db, bq, configure, cli):
    """Sets params, makes their tables, and gives the Services."""

    def with_params(**params):
        services = configure(**params)
        cli("provision")
        return services

    return with_params


@pytest.fixture
def whole_database(provisioned, queue):
    """Gives the Services of an export of everything, with backups, state and audit columns."""
    collections = {"BACKUP_COLLECTION": "backups", "STATE_COLLECTION": "state"}
    return provisioned(COLLECTION_PATH="**", TABLE_ID="posts", AUDIT_COLUMNS="true", **collections)


@pytest.fixture
def export(services):
    return services.settings.exports["default"]


@pytest.fixture
def json_of(cli):
    """Runs a command, and gives its report."""
    return lambda *arguments, status=0: json.loads(cli(*arguments, "--json", status=status).stdout)


@pytest.fixture
def erase(json_of):
    return partial(json_of, "erase", "--yes")


@pytest.fixture
def redact(json_of):
    return partial(json_of, "redact", "--yes")


@pytest.fixture
def refresh(json_of):
    return lambda *flags, status=0: json_of("refresh", *flags, status=status)["exports"]["default"]
