"""Submissions: taking them in, recording their scores, and what their teams may see."""
