"""Talks to Firestore: holds the client, its requests and scans, and the order of document names."""
