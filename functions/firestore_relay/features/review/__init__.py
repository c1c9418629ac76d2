"""Answers who has access: `claims who` for a customer or for staff, and `Relay.access` for one user."""
