"""These commands show what a deploy does by itself."""
