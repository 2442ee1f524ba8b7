"""Longthread."""
