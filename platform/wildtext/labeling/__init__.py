"""Labeling jobs without Ray: files to rows, in this process or a child."""
