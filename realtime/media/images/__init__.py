"""Still and animated image files."""
