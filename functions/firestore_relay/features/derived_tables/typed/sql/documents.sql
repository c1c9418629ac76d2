SELECT
  document_name, `timestamp`, operation, event_id, document_path, collection,
  {data} AS data,
  {hints} AS hints
FROM (
{rows}
)
WHERE TRUE
QUALIFY ROW_NUMBER() OVER (
  PARTITION BY document_path, {is_kept_deletion}
  ORDER BY `timestamp` DESC, {rank} DESC, event_id DESC
) = 1
