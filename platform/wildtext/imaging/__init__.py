"""Decoding, encoding, cropping and distorting images. Pixels are uint8 RGB, channels last."""
