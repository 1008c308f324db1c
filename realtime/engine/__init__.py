"""Per-frame processing, and the public `Stylizer`."""
