"""The HTTP API and the upload page. `wildtext.distributed.serve` deploys them on Ray Serve."""
