"""Masks that assign styles to regions of a frame."""
