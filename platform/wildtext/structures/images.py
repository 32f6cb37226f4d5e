"""Image constants that decoding, configuration and the networks share."""

MAX_MEGAPIXELS = 250.0
"""Default limit on the size of an image."""
DEFAULT_DPI = 200.0
"""Default resolution at which PDF pages are rendered."""
MEAN_PIXEL_VALUE = 116
"""ImageNet's mean over the channels, from 0 to 255. Padding has this value."""
PIXEL_STD = 58
"""ImageNet's standard deviation, likewise."""
