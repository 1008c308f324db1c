"""The texture layer: patches of the style image's detail, matched to the scene by color."""
