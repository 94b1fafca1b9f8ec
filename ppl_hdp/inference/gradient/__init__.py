"""NUTS and SVI on a model's NumPyro program."""
