"""Planning and running several jobs."""
