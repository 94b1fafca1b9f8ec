"""Fitting, results and the saved format."""
