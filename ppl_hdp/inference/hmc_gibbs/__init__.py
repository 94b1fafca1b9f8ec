"""The sampler of overdispersed counts and of known components: Hamiltonian moves within Gibbs."""
