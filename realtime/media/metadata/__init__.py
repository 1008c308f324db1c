"""Metadata that is copied or withheld."""
