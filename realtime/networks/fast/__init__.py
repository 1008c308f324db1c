"""The default architecture, whose style vector holds the decoder's kernels."""
