"""From an image to scored ribbons."""
