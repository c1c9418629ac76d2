SELECT
  collection,
  COUNT(*) AS documents,
  COUNTIF(operation != 'DELETE') AS live,
  MIN(`timestamp`) AS oldest
FROM {documents}
GROUP BY collection
ORDER BY live DESC, collection
