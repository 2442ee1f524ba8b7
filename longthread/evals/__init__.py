"""Offline measurement of evidence recall."""
