{versions}
SELECT {columns}, `timestamp` AS valid_from, valid_to
FROM (
  SELECT *, LEAD(`timestamp`) OVER (PARTITION BY document_name ORDER BY relay_number) AS valid_to
  FROM versions
  WHERE relay_is_change
)
WHERE operation != 'DELETE'
