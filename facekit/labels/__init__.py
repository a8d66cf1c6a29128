"""One label model for photos and scans. Nothing here imports torch."""

from facekit.labels.item import Item
from facekit.labels.label_set import STATUS_NAMES, LabelSet, Status, Visibility
from facekit.labels.object_class import ObjectClass
from facekit.labels.scheme import Curve, Scheme

__all__ = ["STATUS_NAMES", "Curve", "Item", "LabelSet", "ObjectClass", "Scheme", "Status", "Visibility"]
