SELECT CONCAT({root}, `_path`) AS document_name, `_updated_at` AS `timestamp`, `_change_document` AS data
FROM {table} CROSS JOIN UNNEST([{documents}]) AS `_change_document`
WHERE `_updated_at` < {before} AND {outlives} AND `_change_document` IS NOT NULL
