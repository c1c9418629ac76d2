DELETE FROM {versions} AS held
WHERE EXISTS (
  SELECT 1
  FROM {versions} AS later
  WHERE later.document_path = held.document_path
    AND later.`timestamp` > held.`timestamp`
    AND (later.operation != 'DELETE' OR held.operation = 'DELETE')
)
