"""Streams, memory and graph capture on an NVIDIA GPU."""
