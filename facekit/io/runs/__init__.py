"""A result, its review decisions, and how it reaches its folder."""
