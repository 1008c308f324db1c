"""The frame path around the network, as graphs that run on the network's device.

Images are HxWx3 uint8 and maps are HxW float32, as on the host. Planes are 1xCxHxW float32. A `size` argument is an
empty HxWx0 array, of which only the shape is read. After a change, run `python -m brushcam.export.frame_graphs`.
"""
