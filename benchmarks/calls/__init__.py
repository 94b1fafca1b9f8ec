"""Every public call and command on shapes that nothing was tuned to, beside its peers, on one thread."""
