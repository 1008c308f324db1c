"""Model descriptions and their file formats. No module here imports torch."""
