"""One case of a submission, drawn over its scan."""
