"""Runs the steps of `firestore-relay demo` on a codebase of its own."""
