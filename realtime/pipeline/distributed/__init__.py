"""Rendering the segments of a video on workers."""
