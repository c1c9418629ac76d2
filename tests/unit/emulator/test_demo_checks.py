"""The demo's checks can fail."""

from types import SimpleNamespace

import pytest

from firestore_relay.core.errors import RelayError
from firestore_relay.emulator.demo.stage import Stage


def test_the_demo_fails_if_it_reads_back_something_else():
    impatient = SimpleNamespace(comes_true=lambda condition: condition())

    Stage.expect(impatient, "The count", lambda: 2, 2)
    with pytest.raises(RelayError, match="The count should be 2, but is 1"):
        Stage.expect(impatient, "The count", lambda: 1, 2)
