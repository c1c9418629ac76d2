SELECT
  IFNULL(newest.document_name, stored.document_name) AS document_name,
  IF(stored.document_name IS NULL, newest.`timestamp`, NULL) AS missing_since
FROM ({newest}) AS newest
FULL JOIN (SELECT * FROM {table} WHERE {ours}) AS stored ON stored.document_name = newest.document_name
WHERE (
  newest.`timestamp` IS DISTINCT FROM stored.`timestamp`
  OR newest.operation IS DISTINCT FROM stored.operation
  OR newest.event_id IS DISTINCT FROM stored.event_id
  OR {untied} AND TO_JSON_STRING(newest.data) IS DISTINCT FROM TO_JSON_STRING(stored.data)
) AND IFNULL(newest.document_name, stored.document_name) NOT IN (
  SELECT document_name FROM {recent} WHERE document_name IS NOT NULL
)
