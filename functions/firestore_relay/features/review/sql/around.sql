-- Each document's last version up to the time, and its first version after it.
{versions}
SELECT document_name, `timestamp`, operation, data, old_data, data_types, auth_type, create_time, old_update_time
FROM versions
WHERE IF(
  `timestamp` <= {time},
  IFNULL(relay_next_time > {time}, TRUE),
  IFNULL(relay_previous_time <= {time}, TRUE)
)
