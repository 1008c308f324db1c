"""Reading and writing images and video, and the source and sink interfaces."""
