"""Masks as the engine holds them: grids, and runs of one class."""
