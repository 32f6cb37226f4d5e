"""Export of label output to the formats of other tools."""
