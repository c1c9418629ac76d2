"""BigQuery promises no order when it lists the rows of a table, but local BigQuery keeps one."""


def first_row_twice(rows, suffix, times=1):
    """Wraps `BigQuery.rows` as if a table's order had changed: its first row comes in place of its last."""
    left = iter(range(times, 0, -1))

    def listed(bigquery, name, *bounds):
        found = list(rows(bigquery, name, *bounds))
        return iter([found[0], *found[:-1]] if name.table.endswith(suffix) and next(left, 0) else found)

    return listed
