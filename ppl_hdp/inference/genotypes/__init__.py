"""Maximum likelihood and posterior sampling for packed genotypes."""
