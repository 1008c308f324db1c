"""Pictures become weights."""
