"""The partially collapsed sampler in plain JAX, in 32 bits, for a GPU."""
