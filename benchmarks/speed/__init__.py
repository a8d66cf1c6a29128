"""The speed of every job, method, reader and writer, beside its peer. See docs/speed.md."""
