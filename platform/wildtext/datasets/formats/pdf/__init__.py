"""Searchable PDF: page images with an invisible text layer."""
