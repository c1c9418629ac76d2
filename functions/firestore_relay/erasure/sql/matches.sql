SELECT
  IFNULL(REGEXP_EXTRACT({name}, {root}), '') AS root,
  erased.digests,
  COUNT(*) AS found,
  COUNTIF({is_repair}) AS repairs
FROM {table} AS stored
JOIN {documents} AS erased ON erased.document_name = {name}
WHERE {any_partition} AND {is_erased}
GROUP BY 1, 2
