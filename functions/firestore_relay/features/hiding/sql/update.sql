UPDATE {table} AS stored
SET {assignments}
FROM (SELECT DISTINCT row_key, data, old_data, data_types FROM {edits} WHERE place = {place}) AS edited
WHERE edited.row_key = {row_key} AND {condition}
