"""Paths, atomic writes, locks, JSON files and processes."""
