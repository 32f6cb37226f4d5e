"""Reading text from crops, with one recognizer per script."""
