SELECT *
FROM (
  SELECT
    document_name, `timestamp`, operation, event_id, data,
    {types} AS data_types,
    {path} AS document_path,
    {collection} AS collection
  FROM {rows}
  WHERE {ours}
)
WHERE {chosen}
