"""The `wildtext` command."""
