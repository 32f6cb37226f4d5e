"""Polygons, ribbons and their overlaps, in pixels with x to the right and y down."""
