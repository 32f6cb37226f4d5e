"""Listing and reading inputs: files, objects in buckets and members of archives."""
