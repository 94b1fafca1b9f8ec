"""Choosing among models and sizes."""
