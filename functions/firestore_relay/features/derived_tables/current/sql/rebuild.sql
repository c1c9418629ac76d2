MERGE {table} AS stored
USING {changes} AS newest
ON stored.document_name = newest.document_name
WHEN MATCHED THEN
  UPDATE SET {assignments}
WHEN NOT MATCHED THEN
  INSERT ({columns})
  VALUES ({values})
WHEN NOT MATCHED BY SOURCE AND {ours} THEN
  DELETE
