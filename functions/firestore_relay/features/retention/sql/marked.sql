SELECT
  *,
  ROW_NUMBER() OVER (PARTITION BY relay_document, relay_content) > 1 AS relay_repeat,
  operation = 'DELETE' AND old_data IS NOT NULL AS relay_emptied
FROM (
  SELECT
    {columns},
    {document} AS relay_document,
    SHA256(TO_JSON_STRING(STRUCT({columns}))) AS relay_content,
    RANK() OVER (PARTITION BY {document} ORDER BY {order}) > 1 AS relay_superseded
  FROM {changelog}
  WHERE `timestamp` < {cutoff} AND {ours}
)
