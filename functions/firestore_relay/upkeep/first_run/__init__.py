"""The first run follows each deploy. It provisions, imports what exists, and refreshes."""
