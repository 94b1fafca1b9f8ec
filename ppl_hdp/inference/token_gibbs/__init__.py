"""Samplers that keep one assignment a token."""
