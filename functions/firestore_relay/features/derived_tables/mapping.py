"""Holds BigQuery's limits, and the SQL that parses a row's data, for all derived tables and views."""

import re

EXACT_IN_FLOAT64 = 2**53
MIN_SECONDS, MAX_SECONDS = -62_135_596_800, 253_402_300_799  # The years 1 to 9999.
MAX_VIEW_CHARACTERS = 256_000
# BigQuery refuses a column whose name starts so.
RESERVED_NAME = re.compile("(?i)_table_|_file_|_partition|_row_timestamp|__root__|_colidentifier|_change_")


def parsed_data() -> str:
    """Returns the SQL for a row's data as JSON. A transform can leave other text, which is a string."""
    parsed = "SAFE.PARSE_JSON(data, wide_number_mode => 'round')"
    return f"IF(data IS NULL, NULL, COALESCE({parsed}, TO_JSON(data)))"
