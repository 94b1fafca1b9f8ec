"""The state of `PartiallyCollapsedGibbs`."""

from typing import Any, NamedTuple


class GibbsState(NamedTuple):
    """`z` holds alpha, beta, gamma, psi and num_topics. The next three can be `extra_fields`."""

    z: dict[str, Any]
    log_joint: Any
    log_predictive: Any
    tail_tokens: Any
    packed: Any  # the Numba chain's exported state as bytes, or a DeviceChain
    rng_key: Any
