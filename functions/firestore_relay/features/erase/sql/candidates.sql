SELECT DISTINCT document_name, `timestamp`, version, data, old_data
FROM (
  SELECT document_name, `timestamp`, {version} AS version, {data} AS data, {old_data} AS old_data, {path} AS path
  FROM {table}
  WHERE {in_collections}
) AS stored
CROSS JOIN UNNEST(
  ARRAY_CONCAT(
    [path],
    SPLIT(path, '/'),
    REGEXP_EXTRACT_ALL({contents}, {piece}),
    REGEXP_EXTRACT_ALL({contents}, {integer}),
    -- An email address counts in any letter case, and with white space around it.
    REGEXP_EXTRACT_ALL(LOWER(REGEXP_REPLACE(CONCAT(path, '/', {contents}), {line_break}, ' ')), {address})
  )
) AS piece
WHERE path IS NOT NULL AND {key} IN (SELECT digest FROM UNNEST(@digests) AS digest)
