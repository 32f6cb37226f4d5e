"""The training data format: a directory of Parquet files with a manifest."""
