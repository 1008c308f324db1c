"""The torch modules that everything else is trained as, exported from or run through."""
