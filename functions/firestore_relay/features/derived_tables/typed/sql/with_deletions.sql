SELECT staged.*, IF(latest.operation = 'DELETE', latest.`timestamp`, NULL) AS deleted_at
FROM (
  -- Of a document's last version and its deletion, the version gives the row.
  SELECT * FROM {documents} WHERE TRUE
  QUALIFY ROW_NUMBER() OVER (PARTITION BY document_path ORDER BY operation = 'DELETE') = 1
) AS staged
LEFT JOIN (
{latest}
) AS latest ON latest.document_path = staged.document_path
