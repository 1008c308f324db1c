"""Training images, their augmentation, and sampling."""
