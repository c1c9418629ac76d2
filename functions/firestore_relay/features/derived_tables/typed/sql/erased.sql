FROM {table} AS `_change_row`
WHERE EXISTS (
  SELECT 1
  FROM (SELECT entry AS `_change_cutoff` FROM UNNEST(@cutoffs) AS entry)
  WHERE SUBSTR(`_change_cutoff`, 1, {key_length}) = {key}
    AND UNIX_MICROS(`_change_row`.`_updated_at`) <= CAST(SUBSTR(`_change_cutoff`, {key_length} + 1) AS INT64)
)
