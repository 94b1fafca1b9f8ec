"""A few themes from the many topics of all chains."""
