"""Synthetic training data: scenes with signs, crops and pages."""
