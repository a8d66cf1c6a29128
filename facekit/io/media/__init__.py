"""Photos and surfaces as arrays."""
