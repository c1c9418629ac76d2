-- A permission can be moved, so all rows count of a document that names the customer in any of them.
SELECT *
FROM (
  SELECT {path} AS document_name, `timestamp`, event_id, operation, data, old_data, {audit_columns}
  FROM {changelog}
  WHERE {in_collection}
)
WHERE TRUE
QUALIFY LOGICAL_OR({mentions}) OVER (PARTITION BY document_name)
