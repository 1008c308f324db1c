"""Encoding frames, and writing containers and image sequences."""
