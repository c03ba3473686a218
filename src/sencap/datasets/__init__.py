"""Labelled datasets, each read from its own layout into takes of one person."""
