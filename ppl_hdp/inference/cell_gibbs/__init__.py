"""Samplers whose cost follows the non-zero cells, not their counts."""
