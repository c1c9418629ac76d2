{versions}, listed AS (
  {listed}
), recorded AS (
  -- A rerun may have written a document again. Its last write is the one to take back.
  SELECT document_name, written, replaced, deleted, lost_hidden
  FROM listed
  WHERE NOT is_undo
  QUALIFY ROW_NUMBER() OVER (PARTITION BY document_name ORDER BY written DESC) = 1
), replaced_versions AS (
  SELECT document_name, `timestamp`, data, data_types
  FROM recorded JOIN versions USING (document_name)
  WHERE `timestamp` >= replaced AND `timestamp` < written
  QUALIFY ROW_NUMBER() OVER (PARTITION BY document_name ORDER BY `timestamp`, relay_number DESC) = 1
), lives AS (
  -- The last time at which each document is known to have existed.
  SELECT document_name, MAX(seen) AS last_seen
  FROM (
    SELECT document_name, IF(data IS NULL, create_time, `timestamp`) AS seen FROM versions
    UNION ALL
    SELECT document_name, written FROM listed WHERE is_undo
  )
  GROUP BY document_name
)
SELECT
  {key} AS sort_key,
  document_name, written, replaced, deleted, lost_hidden,
  `timestamp` AS replaced_time,
  data AS replaced_data,
  data_types AS replaced_types,
  IFNULL(last_seen > written, FALSE) AS existed_later
FROM recorded
LEFT JOIN replaced_versions USING (document_name)
LEFT JOIN lives USING (document_name)
