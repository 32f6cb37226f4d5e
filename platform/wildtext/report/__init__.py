"""A static HTML report on a directory of labels."""
