"""Lists the fields that Firestore holds, before anything is exported."""
