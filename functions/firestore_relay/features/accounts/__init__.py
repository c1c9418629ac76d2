"""Locks an account in an emergency, and follows the accounts that Auth creates and deletes."""
