SELECT documents.*, pending.document_path IS NOT NULL AS is_pending
FROM (
{documents}
) AS documents
LEFT JOIN (
  SELECT DISTINCT document_path FROM (
{pending}
  )
) AS pending ON pending.document_path = documents.document_path
