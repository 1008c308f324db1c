"""Detecting truncated and damaged files."""
