"""Marker genes of an AnnData, stored as scanpy stores its own."""

from .markers import find_markers

__all__ = ["find_markers"]
