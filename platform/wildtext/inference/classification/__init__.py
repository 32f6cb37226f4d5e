"""From ribbons to crops, and from crops to scripts."""
