"""Readers and writers of annotation formats. `registry` lists them all."""
