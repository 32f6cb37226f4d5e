"""Backends that run the networks."""
