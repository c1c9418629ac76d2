SELECT
  {newest}.* REPLACE (
    {newest}.`_path` IS NULL AS `_change_is_deletion`, IFNULL({newest}.`_path`, {held}.`_path`) AS `_path`
  )
FROM (
  SELECT * FROM (
{rows}
  )
  WHERE NOT `_change_is_deletion`
) AS {newest}
FULL JOIN {table} AS {held} ON {held}.`_path` = {newest}.`_path`
WHERE TO_JSON_STRING(STRUCT({wanted_values})) != TO_JSON_STRING(STRUCT({held_values})) AND {counts}
