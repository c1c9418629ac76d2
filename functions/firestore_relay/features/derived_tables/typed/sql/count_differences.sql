SELECT COUNT(*) AS differences
FROM (
  SELECT `_path` FROM (
{differences}
  )
  UNION DISTINCT
{repeated}
) AS differing
LEFT JOIN (SELECT document_path FROM {documents} WHERE is_pending) AS pending
  ON pending.document_path = differing.`_path`
WHERE pending.document_path IS NULL
