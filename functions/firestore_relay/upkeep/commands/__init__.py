"""Shows what a deploy does by itself: `status` and `jobs`."""
