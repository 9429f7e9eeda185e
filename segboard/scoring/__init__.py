"""From a reference set and an upload to a verdict and a result."""
