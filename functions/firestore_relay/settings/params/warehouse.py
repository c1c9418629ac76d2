"""Defines the params of work in BigQuery that a deploy must know of."""

from functools import partial

from firestore_relay.settings import values
from firestore_relay.settings.params.definition import Param, Section
from firestore_relay.settings.values import optional, or_none

_param = partial(Param, section=Section.WAREHOUSE)

MAX_BYTES_BILLED = _param(
    "MAX_BYTES_BILLED",
    or_none(optional(values.size)),
    "100GiB",
    "The most that one scheduled query may be billed for, such as 500GB or 2TiB, or NONE. The default is "
    "$0.61, and enough for about 50 million rows of 2 KB. Erasures, redactions and the commands that you "
    "run are not capped.",
)
TYPED_DATASET = _param(
    "TYPED_DATASET",
    or_none(optional(values.bigquery_id)),
    "",
    "A dataset, such as app, that gets one table for each collection, with a column for each field. It "
    "stores each document once more, and a refresh is billed for the tables that changed.",
    starter={"export": ""},
)
