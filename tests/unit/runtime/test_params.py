"""The params that act on a whole process. No test here opens a connection."""

import json

import pytest

from firestore_relay import Functions
from firestore_relay.adapters import endpoints
from firestore_relay.core.errors import SettingsError
from firestore_relay.core.logs import log
from firestore_relay.emulator.ports import HOST, reserve_port


@pytest.mark.parametrize(
    ("level", "severities"),
    [
        ("debug", ["DEBUG", "INFO", "WARNING", "ERROR"]),
        ("", ["INFO", "WARNING", "ERROR"]),
        ("warn", ["WARNING", "ERROR"]),
        ("error", ["ERROR"]),
        ("silent", []),
    ],
)
def test_the_log_level_decides_what_is_printed(level, severities, configure, capsys):
    configure(LOG_LEVEL=level)
    Functions()

    for write in (log.debug, log.info, log.warning, log.error):
        write("A line")

    assert [json.loads(line)["severity"] for line in capsys.readouterr().out.splitlines()] == severities


def test_only_allow_real_services_pairs_an_emulated_firestore_with_a_real_service(configure):
    services = configure(FIRESTORE_EMULATOR_HOST=f"{HOST}:{reserve_port()}")
    with pytest.raises(SettingsError, match="off limits"):
        services.endpoint(endpoints.BIGQUERY)

    assert configure(ALLOW_REAL_SERVICES="on").endpoint(endpoints.BIGQUERY).google
