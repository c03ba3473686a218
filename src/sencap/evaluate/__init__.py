"""Scoring weights on labelled takes, and the paper's experiments."""
