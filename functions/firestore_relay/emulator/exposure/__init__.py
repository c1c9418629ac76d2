"""Tries security rules as an outsider, a member and an admin, on the Firestore emulator."""
