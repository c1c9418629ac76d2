SELECT newest.*
FROM (
{documents}
) AS newest
LEFT JOIN (SELECT * FROM {versions} WHERE {could_be_newer}) AS stored
  ON stored.document_path = newest.document_path
  AND NOT {is_newer}
  -- A refresh that did not finish may have recorded the same version and not written it.
  AND ({is_older} OR stored.recorded <= {last_through})
  -- A table that keeps deleted documents needs their last version, even if that comes after the deletion.
  AND NOT ({keeps_deleted} AND stored.operation = 'DELETE' AND newest.operation != 'DELETE')
WHERE stored.document_path IS NULL
