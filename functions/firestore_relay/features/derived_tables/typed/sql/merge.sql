MERGE {table} AS {stored}
USING (
{rows}
) AS {newest}
ON {stored}.`_path` = {newest}.`_path` AND {blocks}
WHEN MATCHED AND {newest}.`_change_is_deletion` THEN
  {on_deletion}
WHEN MATCHED THEN
  UPDATE SET {assignments}
WHEN NOT MATCHED AND NOT {newest}.`_change_is_deletion` THEN
  INSERT ({columns})
  VALUES ({values})
