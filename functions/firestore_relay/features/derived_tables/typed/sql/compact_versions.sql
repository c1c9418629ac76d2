DELETE FROM {versions} AS stored
WHERE EXISTS (
  SELECT 1
  FROM {versions} AS later
  WHERE later.document_path = stored.document_path
    AND later.`timestamp` > stored.`timestamp`
    AND (later.operation != 'DELETE' OR stored.operation = 'DELETE')
)
