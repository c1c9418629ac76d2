{versions}, placed AS (
  SELECT
    *,
    `timestamp` <= {to} AND IFNULL(relay_next_time > {to}, TRUE) AS is_then,
    `timestamp` > {to} AND IFNULL(relay_previous_time <= {to}, TRUE) AS is_next,
    `timestamp` > {to} AND relay_is_change AS is_later_change,
    IFNULL(auth_id = {actor}, FALSE) AS is_by_actor,
    -- A write is missing before this one, and nobody knows whose it was.
    IFNULL(
      relay_previous_time > {to} AND (
        old_data IS NOT NULL AND old_data IS DISTINCT FROM relay_previous_data
        OR old_update_time > relay_previous_time
        OR operation = 'CREATE' AND relay_previous_data IS NOT NULL
      ),
      FALSE
    ) AS follows_gap,
    {is_merged} AS is_merged
  FROM versions
), histories AS (
  SELECT
    document_name,
    MAX(IF(is_then, `timestamp`, NULL)) AS then_time,
    MAX(IF(is_then, data, NULL)) AS then_data,
    MAX(IF(is_then, data_types, NULL)) AS then_types,
    MAX(IF(is_next, `timestamp`, NULL)) AS next_time,
    MAX(IF(is_next, operation, NULL)) AS next_operation,
    MAX(IF(is_next, event_id, NULL)) AS next_event_id,
    MAX(IF(is_next, old_data, NULL)) AS next_old_data,
    MAX(IF(is_next, old_update_time, NULL)) AS next_old_update_time,
    MAX(IF(is_next AND operation = 'IMPORT', data, NULL)) AS next_imported,
    MAX(IF(is_next, create_time, NULL)) AS next_created,
    MAX(`timestamp`) AS latest_time,
    MAX(IF(relay_next_time IS NULL, data, NULL)) AS latest_data,
    MAX(IF(relay_next_time IS NULL, data_types, NULL)) AS latest_types,
    STRING_AGG(
      IF(is_merged AND is_later_change, TO_JSON_STRING(STRUCT(data AS data, data_types AS types, is_by_actor AS by_actor)), NULL),
      '\n' ORDER BY relay_number
    ) AS later_versions,
    LOGICAL_OR(is_later_change) AS changed,
    LOGICAL_OR(is_later_change AND is_by_actor) AS by_actor,
    LOGICAL_OR(is_later_change AND NOT is_by_actor OR follows_gap) AS by_others,
    LOGICAL_OR(is_later_change AND auth_type IS NULL AND auth_id IS NULL OR follows_gap) AS by_unknown
  FROM placed
  GROUP BY document_name
), listed AS (
  SELECT document_name, MAX(written) AS written
  FROM ({listed})
  GROUP BY document_name
)
SELECT
  {key} AS sort_key,
  *,
  {has_former_rows} AS has_former_rows,
  {is_unpruned} AS is_unpruned
FROM (
  SELECT
    * EXCEPT (written),
    IF(written IS NULL, latest_data IS NOT NULL, written <= {began} AND IFNULL(written > latest_time, TRUE)) AS lacks_last_write
  FROM histories FULL JOIN listed USING (document_name)
  -- A document that was last written before that time is as it was then, whatever its rows say.
  WHERE IFNULL(written > {to}, changed OR latest_data IS NOT NULL)
)
