"""Reading and writing volumes. `segboard.io.format_table` names each format's module."""
