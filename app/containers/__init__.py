"""Entries that are containers: the hidden scans, and the runs that wait or are done."""
