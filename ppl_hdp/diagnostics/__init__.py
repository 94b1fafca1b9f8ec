"""Functions of draws: convergence, alignment, held-out scores and topic summaries."""
