"""Measuring this machine, for `wildtext benchmark`."""
