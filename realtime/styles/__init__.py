"""Styles, their loading and blending, and render settings over time."""
