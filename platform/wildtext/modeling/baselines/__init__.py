"""The published networks that wildtext is compared with."""
