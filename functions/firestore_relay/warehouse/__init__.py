"""Manages the changelog, its latest view and the staging tables in BigQuery."""
