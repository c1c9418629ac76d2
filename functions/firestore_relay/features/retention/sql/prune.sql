MERGE {changelog} AS changelog
USING (
  SELECT kept.*, relay_again
  FROM (
    SELECT
      *,
      ROW_NUMBER() OVER (PARTITION BY relay_document) = 1 AS relay_first,
      `timestamp` < {before}
        AND LOGICAL_OR(relay_repeat OR relay_emptied) OVER (PARTITION BY relay_document) AS relay_rewritten
    FROM (
{marked}
    )
    WHERE NOT relay_superseded
  ) AS kept
  CROSS JOIN UNNEST([FALSE, TRUE]) AS relay_again
  WHERE IF(relay_again, relay_rewritten AND NOT relay_repeat, relay_first)
) AS oldest
ON {document} = oldest.relay_document AND NOT oldest.relay_again
  AND changelog.`timestamp` < {before} AND {any_partition}
WHEN MATCHED AND (oldest.relay_rewritten OR {another_version}) THEN
  DELETE
WHEN NOT MATCHED AND oldest.relay_again THEN
  INSERT ({columns})
  VALUES ({values})
