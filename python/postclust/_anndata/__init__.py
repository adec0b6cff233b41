"""Marker genes of an AnnData, stored as scanpy stores its own."""

from .markers import find_markers
from .plot import plot_valleys

__all__ = ["find_markers", "plot_valleys"]
