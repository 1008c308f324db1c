"""The frame loop, and render jobs from file to file."""
