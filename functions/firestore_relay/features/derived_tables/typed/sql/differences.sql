SELECT
  {newest}.* REPLACE (
    {newest}.`_path` IS NULL AS `_change_is_deletion`, IFNULL({newest}.`_path`, {stored}.`_path`) AS `_path`
  )
FROM (
  SELECT * FROM (
{rows}
  )
  WHERE NOT `_change_is_deletion`
) AS {newest}
FULL JOIN {table} AS {stored} ON {stored}.`_path` = {newest}.`_path`
WHERE TO_JSON_STRING(STRUCT({wanted_values})) != TO_JSON_STRING(STRUCT({stored_values})) AND {counts}
