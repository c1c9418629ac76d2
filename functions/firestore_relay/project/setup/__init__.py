"""Writes the files that a project needs beside the functions: rules, indexes, alerts and a script."""
