{versions}
SELECT
  document_name, `timestamp`, event_id, operation, auth_type, auth_id, data, data_types, old_data,
  relay_previous_data AS previous_data,
  relay_previous_types AS previous_types,
  IFNULL(old_update_time > relay_previous_time, FALSE) AS follows_gap
FROM versions
WHERE relay_is_change AND {condition}
ORDER BY `timestamp` DESC, document_name, relay_number DESC
{limit}
