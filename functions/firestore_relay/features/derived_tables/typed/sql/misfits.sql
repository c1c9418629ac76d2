SELECT TO_JSON_STRING({value}) AS document, {hints} AS hint_text
FROM (
  SELECT *, ({fits}) IS TRUE AS values_fit
  FROM {source}
)
WHERE {is_new}
ORDER BY values_fit, MD5(document_path)
LIMIT {limit}
