"""Estimates from draws: alignment, intervals, rankings and new documents."""
