"""Records which fields are hidden, checks their spelling, and redacts stored rows."""
