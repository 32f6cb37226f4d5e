"""The stages behind every interface."""
