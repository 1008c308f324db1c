"""Image operations that depend on neither a model nor a stream."""
