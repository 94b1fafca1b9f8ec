"""The warm-up: from any start to a good mode."""
