"""Holds what every other part uses: errors, logs, deadlines and limits on concurrency."""
