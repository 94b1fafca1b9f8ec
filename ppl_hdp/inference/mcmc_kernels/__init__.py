"""The Gibbs samplers as kernels of `numpyro.infer.MCMC`."""
