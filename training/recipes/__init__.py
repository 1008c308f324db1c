"""What each kind of training optimizes."""
