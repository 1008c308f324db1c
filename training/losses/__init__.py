"""The loss terms of the fast architecture and of refinement."""
