WITH relay_events AS (
  SELECT
    *,
    {rank} AS relay_rank,
    {types} AS relay_types,
    -- BigQuery writes parsed JSON with sorted keys, so two spellings of the same data compare as equal.
    IFNULL(NULLIF(TO_JSON_STRING(SAFE.PARSE_JSON(data, wide_number_mode => 'round')), 'null'), data) AS relay_content
  FROM ({rows})
  WHERE TRUE
  QUALIFY ROW_NUMBER() OVER (
    PARTITION BY
      document_name,
      IF(
        operation != 'IMPORT' AND event_id != '',
        event_id,
        TO_JSON_STRING(STRUCT(event_id, `timestamp`, operation, data))
      )
    ORDER BY `timestamp` DESC, {types} DESC
  ) = 1
), relay_sequence AS (
  SELECT
    *,
    ROW_NUMBER() OVER in_order AS relay_number,
    LAG(`timestamp`) OVER in_order AS relay_previous_time,
    LEAD(`timestamp`) OVER in_order AS relay_next_time,
    LAG(data) OVER in_order AS relay_previous_data,
    LAG(relay_types) OVER in_order AS relay_previous_types,
    LAG(relay_content) OVER in_order AS relay_previous_content
  FROM relay_events
  WINDOW in_order AS (PARTITION BY document_name ORDER BY `timestamp`, relay_rank, event_id, relay_content)
), versions AS (
  SELECT
    *,
    operation != 'IMPORT' OR relay_content IS DISTINCT FROM relay_previous_content
      -- The count of hashed fields is about the row, not the document.
      OR IFNULL(
        REGEXP_REPLACE(relay_types, '"hashed":[0-9]+,', '') != REGEXP_REPLACE(relay_previous_types, '"hashed":[0-9]+,', ''),
        FALSE
      ) AS relay_is_change
  FROM relay_sequence
)
