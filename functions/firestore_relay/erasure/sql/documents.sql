(
  SELECT
    document_name,
    STRING_AGG(digest) AS digests,
    MAX(CAST(SUBSTR(entry, {key_length} + 1) AS INT64)) AS cutoff,
    MAX(last_written) AS last_written
  FROM (
    SELECT document_name, MAX({written}) AS last_written
    FROM ({rows})
    GROUP BY document_name
  ) AS named
  CROSS JOIN UNNEST([{keys}]) AS digest
  JOIN (SELECT entry FROM UNNEST(@cutoffs) AS entry) AS entries ON SUBSTR(entry, 1, {key_length}) = digest
  GROUP BY document_name
)
