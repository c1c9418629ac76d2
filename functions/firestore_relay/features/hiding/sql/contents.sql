SELECT
  {place} AS place,
  row_key,
  COUNT(*) AS copies,
  ANY_VALUE(document_name) AS document_name,
  ANY_VALUE(data) AS data,
  ANY_VALUE(old_data) AS old_data,
  ANY_VALUE(data_types) AS data_types
FROM (
  SELECT {row_key} AS row_key, document_name, data, old_data, {data_types} AS data_types
  FROM {table} AS stored
  WHERE COALESCE(data, old_data) IS NOT NULL AND {is_not_others}
)
GROUP BY row_key
