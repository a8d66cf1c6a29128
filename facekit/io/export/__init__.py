"""From a set to a folder in another format."""
