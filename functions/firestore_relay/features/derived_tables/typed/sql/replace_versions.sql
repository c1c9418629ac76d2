MERGE {versions} AS stored
USING {documents} AS newest
ON stored.document_path = newest.document_path
  AND stored.`timestamp` = newest.`timestamp`
  AND stored.operation = newest.operation
  AND stored.event_id = newest.event_id
WHEN NOT MATCHED THEN
  INSERT ({columns}, recorded) VALUES ({values}, {through})
WHEN NOT MATCHED BY SOURCE AND {chosen} THEN
  DELETE
