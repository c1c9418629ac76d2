"""Makes local BigQuery end a page of a table's rows at 10 MB, as BigQuery does."""

# mypy: disable-error-code="import-not-found"
from bisect import bisect_right
from itertools import accumulate
from typing import Any

from local_bigquery.catalog import tabledata
from local_bigquery.engine.results import Page

_PAGE_BYTES = 10_000_000


def install() -> None:
    """Hooks into tabledata.list."""
    list_rows = tabledata.list_rows

    def trimmed(project: str, dataset: str, table: str, most: int | None, start: int, *rest: Any) -> Any:
        page, fields = list_rows(project, dataset, table, most, start, *rest)
        fitting = max(bisect_right(list(accumulate(map(len, page.rows))), _PAGE_BYTES), 1)
        if fitting < len(page.rows):
            page = Page(page.rows[:fitting], page.total, str(start + fitting))
        return page, fields

    tabledata.list_rows = trimmed
