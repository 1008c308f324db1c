"""Turning packets into upright sRGB frames, and reaching a time in a file."""
