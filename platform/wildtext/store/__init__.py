"""The directory of Parquet rows that a labeling job writes."""
