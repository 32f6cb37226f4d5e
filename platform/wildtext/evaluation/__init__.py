"""Detection and classification metrics, under the published protocols."""
