"""Fits the models in longthread/language/facts."""
