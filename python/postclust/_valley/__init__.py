"""Tests for labels made by any method."""
