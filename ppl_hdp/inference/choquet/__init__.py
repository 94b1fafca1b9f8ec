"""The sampler of Choquet weights."""
