"""From an archive of masks to a phase's first version."""
