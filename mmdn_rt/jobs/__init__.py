"""Tracking files, folders and cameras into result files."""
