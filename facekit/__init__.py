"""Audit, correct and transfer landmark labels on photos and 3D scans."""

from facekit.api import audit, convert, correct, register, transfer
from facekit.errors import InputError

__version__ = "0.2.0"
__all__ = ["InputError", "audit", "convert", "correct", "register", "transfer"]
