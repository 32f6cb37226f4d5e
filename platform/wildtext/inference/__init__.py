"""Predictors on NumPy arrays, independent of the runtime that runs their networks."""
