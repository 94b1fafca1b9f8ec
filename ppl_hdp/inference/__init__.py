"""Samplers, their shared conditional steps, the warm-up and the chain runner."""
