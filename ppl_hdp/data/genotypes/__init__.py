"""Genotypes: their packed storage, and the readers of their file formats."""
