"""Exemplar voting and graph matching (Smith and Zhang, ECCV 2014)."""
