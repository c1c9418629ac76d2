SELECT
  collection,
  COUNT(*) AS documents,
  COUNTIF(operation != 'DELETE') AS live,
  MIN(`timestamp`) AS oldest,
  MAX(delay) AS longest_delay
FROM {documents}
GROUP BY collection
ORDER BY live DESC, collection
