FROM {table} AS stored
WHERE {any_partition} AND {is_ours}
  AND EXISTS (
    SELECT 1
    FROM {documents} AS erased
    WHERE erased.document_name = {name} AND {is_erased}
  )
