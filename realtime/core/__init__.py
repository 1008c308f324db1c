"""Errors, frames, files and concurrency primitives that every other package uses."""
