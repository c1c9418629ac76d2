"""Datasets and tables."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from google.cloud import bigquery

from firestore_relay.adapters.bigquery.connection import Connection, dataset_reference, table_reference
from firestore_relay.adapters.bigquery.failures import classified
from firestore_relay.core.errors import MissingError
from firestore_relay.settings.model import TableName


class Column(NamedTuple):
    """Describes a column of a table."""

    name: str
    type: str
    required: bool = False
    description: str | None = None
    has_default: bool = False
    repeated: bool = False  # An ARRAY of that type.
    policy_tags: tuple[str, ...] = ()


class Table(NamedTuple):
    """Describes a table or view, as it is or as it should be."""

    name: TableName
    columns: Sequence[Column] = ()
    kind: str = "TABLE"
    granularity: str | None = None
    partition_column: str | None = None
    clustering: tuple[str, ...] = ()
    kms_key: str | None = None  # The key's name, without a version.
    labels: Mapping[str, str] = {}
    description: str | None = None
    created: datetime | None = None
    expires: datetime | None = None
    # What BigQuery reports of a table that exists. The counts leave out the streaming buffer.
    rows: int = 0
    size: int = 0
    partitions: int | None = None
    partition_expiry: timedelta | None = None
    requires_partition_filter: bool = False
    view_query: str = ""

    def has(self, column: str) -> bool:
        """Returns whether it has that column, in any letter case."""
        return any(each.name.lower() == column.lower() for each in self.columns)


class Dataset(NamedTuple):
    """Holds the settings of a dataset that apply to its tables."""

    location: str
    table_lifetime: timedelta | None = None  # A new table is deleted after this long.


class Tables(Connection):
    """Reads and changes datasets and tables, by the calls that need no job."""

    def dataset(self, name: TableName) -> Dataset | None:
        """Returns the table's dataset, or None if it does not exist."""
        try:
            with classified():
                dataset = self._client.get_dataset(dataset_reference(name), **self._limits())
        except MissingError:
            self._locations.pop(name[:2], None)
            return None
        self._locations[name[:2]] = location = dataset.location or "US"
        lifetime = dataset.default_table_expiration_ms
        return Dataset(location, timedelta(milliseconds=lifetime) if lifetime else None)

    def dataset_location(self, name: TableName) -> str | None:
        """Returns where the table's dataset was last seen, or None if it does not exist."""
        if name[:2] not in self._locations:
            self.dataset(name)
        return self._locations.get(name[:2])

    def create_dataset(self, name: TableName, location: str) -> None:
        """Creates the table's dataset."""
        dataset = bigquery.Dataset(dataset_reference(name))
        dataset.location = location
        with classified():
            self._client.create_dataset(dataset, **self._limits())

    def table(self, name: TableName) -> Table | None:
        """Returns the table or view of that name, if there is one."""
        try:
            with classified():
                table = self._client.get_table(table_reference(name), **self._limits())
        except MissingError:
            self._kms_keys[name] = None
            return None
        partitioning, encryption = table.time_partitioning, table.encryption_configuration
        # BigQuery names the key's version as well, and refuses that name when it is sent back.
        kms_key = encryption and encryption.kms_key_name.partition("/cryptoKeyVersions/")[0]
        self._kms_keys[name] = kms_key
        expiry = partitioning and partitioning.expiration_ms
        partitions = table.to_api_repr().get("numPartitions")
        return Table(
            name,
            list(map(_column, table.schema)),
            kind=table.table_type,
            granularity=partitioning and partitioning.type_,
            partition_column=partitioning and partitioning.field,
            clustering=tuple(table.clustering_fields or ()),
            kms_key=kms_key,
            labels=table.labels,
            description=table.description,
            created=table.created,
            expires=table.expires,
            rows=table.num_rows or 0,
            size=table.num_bytes or 0,
            partitions=None if partitions is None else int(partitions),
            partition_expiry=timedelta(milliseconds=expiry) if expiry else None,
            requires_partition_filter=bool(table.require_partition_filter),
            view_query=table.view_query or table.mview_query or "",
        )

    def kms_key(self) -> str | None:
        """Returns the key that encrypts this connection's results and new tables, if there is one."""
        if not self._encrypted_like:
            return None
        table, otherwise = self._encrypted_like
        if table not in self._kms_keys:
            self.table(table)
        return self._kms_keys[table] or otherwise

    def tables(self, prefix: TableName, *, label: str | None = None) -> list[TableName]:
        """Lists a dataset's tables and views whose names start so, and that have `label` if it is given."""
        try:
            with classified():
                found = self._client.list_tables(dataset_reference(prefix), page_size=1000, **self._limits())
                names = sorted(table.table_id for table in found if label is None or label in table.labels)
        except MissingError:
            return []
        return [prefix._replace(table=name) for name in names if name.startswith(prefix.table)]

    def rows(self, name: TableName, start: int = 0, stop: int | None = None) -> Iterator[dict[str, Any]]:
        """Returns a slice of a table that no longer changes. It is no query, and costs nothing."""
        with classified():
            table = self._client.get_table(table_reference(name), **self._limits())
        count = table.num_rows or 0
        return self._pages(table.reference, table.schema, start, count if stop is None else min(stop, count))

    def create_table(self, wanted: Table, *, schema_of: TableName | None = None) -> None:
        """Creates a table. With `schema_of`, that table's columns come before the wanted ones."""
        with classified():
            schema = list(map(schema_field, wanted.columns))
            if schema_of:
                schema[:0] = self._client.get_table(table_reference(schema_of), **self._limits()).schema
            table = bigquery.Table(table_reference(wanted.name), schema)
            table.friendly_name, table.description = wanted.name.table, wanted.description
            if wanted.labels:
                table.labels = dict(wanted.labels)
            if wanted.expires:
                table.expires = wanted.expires
            if wanted.granularity:
                table.time_partitioning = bigquery.TimePartitioning(
                    wanted.granularity, wanted.partition_column
                )
            if wanted.clustering:
                table.clustering_fields = list(wanted.clustering)
            if kms_key := wanted.kms_key or self.kms_key():
                table.encryption_configuration = bigquery.EncryptionConfiguration(kms_key)
            self._client.create_table(table, **self._limits())

    def add_columns(self, name: TableName, columns: Sequence[Column]) -> None:
        """Adds those of the columns that the table lacks."""
        self._add_fields(name, list(map(schema_field, columns)))

    def copy_columns(self, name: TableName, source: TableName) -> None:
        """Adds the columns of `source` that the table lacks, of whatever type. None may be required."""
        with classified():
            schema = self._client.get_table(table_reference(source), **self._limits()).schema
        self._add_fields(name, schema)

    def clear_expiry(self, name: TableName, *, of_partitions: bool) -> None:
        """Keeps the table, and if asked its partitions, from being deleted when they get old."""
        with classified():
            table = self._client.get_table(table_reference(name), **self._limits())
            partitioning, changed = table.time_partitioning, []
            if table.expires:
                table.expires = None
                changed.append("expires")
            if of_partitions and partitioning and partitioning.expiration_ms:
                partitioning.expiration_ms = None
                table.time_partitioning = partitioning
                changed.append("time_partitioning")
            if changed:
                self._client.update_table(table, changed, **self._limits())

    def set_clustering(self, name: TableName, columns: Sequence[str]) -> None:
        """Clusters a table by these columns. An empty list turns clustering off."""
        self._update(name, "clustering_fields", list(columns) or None)

    def set_description(self, name: TableName, description: str) -> None:
        """Replaces the table's description."""
        self._update(name, "description", description)

    def set_view_query(self, name: TableName, query: str) -> None:
        """Changes a logical view's query in place, which keeps its IAM policy, tags and authorizations."""
        self._update(name, "view_query", query)

    def describe_columns(self, name: TableName, descriptions: Mapping[str, str]) -> None:
        """Sets the descriptions of these columns, where the table or view has them."""
        with classified():
            table = self._client.get_table(table_reference(name), **self._limits())
            before = [field.to_api_repr() for field in table.schema]
            after = [
                field | {"description": text} if (text := descriptions.get(field["name"])) else field
                for field in before
            ]
            if after != before:
                table.schema = after
                self._client.update_table(table, ["schema"], **self._limits())

    def set_labels(self, name: TableName, labels: Mapping[str, str | None]) -> None:
        """Sets these labels and keeps the others. A value of None removes a label."""
        self._update(name, "labels", dict(labels))

    def delete_table(self, name: TableName) -> None:
        """Deletes the table or view, if it exists."""
        with classified():
            self._client.delete_table(table_reference(name), not_found_ok=True, **self._limits())

    def _add_fields(self, name: TableName, fields: Sequence[bigquery.SchemaField]) -> None:
        with classified():
            # The update carries this read's etag, so it cannot undo someone else's change.
            table = self._client.get_table(table_reference(name), **self._limits())
            present = {field.name.lower() for field in table.schema}
            if missing := [field for field in fields if field.name.lower() not in present]:
                table.schema = [*table.schema, *missing]
                self._client.update_table(table, ["schema"], **self._limits())

    def _update(self, name: TableName, attribute: str, value: object) -> None:
        table = bigquery.Table(table_reference(name))
        setattr(table, attribute, value)
        with classified():
            self._client.update_table(table, [attribute], **self._limits())


def _column(field: bigquery.SchemaField) -> Column:
    has_default = field.default_value_expression is not None
    required, repeated = field.mode == "REQUIRED", field.mode == "REPEATED"
    tags = tuple(field.policy_tags.names) if field.policy_tags else ()
    return Column(field.name, field.field_type, required, field.description, has_default, repeated, tags)


def schema_field(column: Column) -> bigquery.SchemaField:
    """Returns the client's description of a column."""
    mode = "REPEATED" if column.repeated else "REQUIRED" if column.required else "NULLABLE"
    tags = bigquery.PolicyTagList(column.policy_tags) if column.policy_tags else None
    optional: dict[str, Any] = {"policy_tags": tags} if tags else {}  # None would ask to clear them.
    return bigquery.SchemaField(
        column.name, column.type, mode, description=column.description or "", **optional
    )
