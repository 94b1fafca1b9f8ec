"""The collapsed sampler under priors that keywords or covariates inform."""
