"""The models, as light descriptions and as NumPyro programs."""
