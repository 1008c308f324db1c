"""What an interrupted render keeps, and what must match to continue it."""
