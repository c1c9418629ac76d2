"""Additions to local BigQuery. `bigquery_server.py` loads them in that package's own Python."""
