(
  SELECT * FROM {changelog} WHERE collection IS NOT NULL
  UNION ALL
  SELECT * REPLACE ({collection} AS collection, {full_name} AS document_name)
  FROM {changelog} WHERE collection IS NULL
)
