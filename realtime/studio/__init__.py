"""The studio: HTTP and WebSocket adapters that let a local web page drive a `LiveController`."""
