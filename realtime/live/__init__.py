"""Live stylization: real-time sources, `LiveController`, the window, the recorder and the virtual camera."""
