"""The heatmap network, which is the default method on photos."""
