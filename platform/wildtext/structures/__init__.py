"""Data types and constants that the higher layers share."""
