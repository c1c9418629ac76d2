"""What typed tables and typed views have in common: BigQuery's limits, and the SQL for Firestore's types."""

import re

EXACT_IN_FLOAT64 = 2**53
MIN_SECONDS, MAX_SECONDS = -62_135_596_800, 253_402_300_799  # The years 1 to 9999.
MAX_VIEW_CHARACTERS = 256_000
# BigQuery refuses a column whose name starts so.
RESERVED_NAME = re.compile("(?i)_table_|_file_|_partition|_row_timestamp|__root__|_colidentifier|_change_")


def is_timestamp(seconds: str, nanos: str) -> str:
    """Returns the condition that two INT64 expressions are the parts of a TIMESTAMP."""
    return f"{seconds} BETWEEN {MIN_SECONDS} AND {MAX_SECONDS} AND {nanos} BETWEEN 0 AND 999999999"


def as_timestamp(seconds: str, nanos: str) -> str:
    """Returns the SQL for the TIMESTAMP with these parts, which must meet `is_timestamp`."""
    return f"TIMESTAMP_MICROS({seconds} * 1000000 + DIV({nanos}, 1000))"


def as_geography(latitude: str, longitude: str) -> str:
    """Returns the SQL for a GEOGRAPHY. Put SAFE. before it unless the numbers are known to be in range."""
    return f"ST_GEOGPOINT({longitude}, {latitude})"


def parsed_data(text: str = "data") -> str:
    """Returns the SQL for a row's data as JSON. A transform can leave other text, which is a string."""
    parsed = f"SAFE.PARSE_JSON({text}, wide_number_mode => 'round')"
    return f"IF({text} IS NULL, NULL, COALESCE({parsed}, TO_JSON({text})))"
