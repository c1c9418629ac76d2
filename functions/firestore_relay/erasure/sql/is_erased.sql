LEAST(
  COALESCE(UNIX_MICROS(stored.`timestamp`), 0),
  IF({is_repair}, COALESCE(erased.last_written, 0), erased.cutoff + 1)
) <= erased.cutoff
