"""Defines `firestore-relay claims` and its subcommands."""
