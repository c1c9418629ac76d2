MERGE {versions} AS held
USING {documents} AS newest
ON held.document_path = newest.document_path
  AND held.`timestamp` = newest.`timestamp`
  AND held.operation = newest.operation
  AND held.event_id = newest.event_id
WHEN NOT MATCHED THEN
  INSERT ({columns}, recorded) VALUES ({values}, {through})
WHEN NOT MATCHED BY SOURCE AND {chosen} THEN
  DELETE
