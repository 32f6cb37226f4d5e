"""Objectives: modules that hold a `network` and map a batch to named scalar losses."""
