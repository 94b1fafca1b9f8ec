"""The conditionals that all Gibbs samplers share."""
