"""What a submission's scores say to its team: its standing, regions, cases and progress."""
