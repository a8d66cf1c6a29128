"""`python -m facekit`."""

from facekit.cli.main import script

script()
