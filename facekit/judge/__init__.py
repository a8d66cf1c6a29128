"""Weigh labels against predictions, in two or three dimensions: reasons, faults, noise, scores and radii."""
