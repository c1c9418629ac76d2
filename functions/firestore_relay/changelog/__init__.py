"""Turns a Firestore change into a changelog row, without any I/O."""
