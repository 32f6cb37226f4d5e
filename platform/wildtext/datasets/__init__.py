"""Annotated datasets: file formats, polygon repair, and the Parquet shards that training reads."""
