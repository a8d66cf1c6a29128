"""One module for each label format, and the registry of them."""
