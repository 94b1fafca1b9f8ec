"""Random numbers for compiled code.

Bits are a hash (SplitMix64) of a key and a counter, so a draw depends on the index of its token or cell and
never on the thread. An `rng_state` is a one-element uint64 array for draws that come in sequence.
"""

import math

import numpy as np

from ppl_hdp.numerics.compiled import compile_cached, compile_inline, compile_internal

_STEP = np.uint64(0x9E3779B97F4A7C15)
_LOW_BITS = np.uint64(2**24 - 1)


def create_rng_state(seed: np.random.SeedSequence | int) -> np.ndarray:
    sequence = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
    return sequence.generate_state(1, np.uint64)


@compile_inline
def hash_counter(key: int, counter: int) -> np.uint64:
    bits = np.uint64(key) + np.uint64(counter) * _STEP
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@compile_inline
def draw_keyed_pair(key: int, counter: int) -> tuple[np.float32, np.float32]:
    """Two uniforms in [0, 1), each with the 24 bits of a float32."""
    bits = hash_counter(key, counter)
    unit = np.float32(2.0**-24)
    return np.float32(np.int32(bits >> np.uint64(40))) * unit, np.float32(np.int32(bits & _LOW_BITS)) * unit


@compile_inline
def draw_keyed_float32(key: int, counter: int) -> np.float32:
    return draw_keyed_pair(key, counter)[0]


@compile_inline
def draw_keyed_float64(key: int, counter: int) -> float:
    """A uniform in [0, 1) with 53 bits, which resolves outcomes that are too rare for a float32."""
    return np.int64(hash_counter(key, counter) >> np.uint64(11)) * 2.0**-53


@compile_cached
def draw_key(rng_state: np.ndarray) -> int:
    """63 random bits."""
    rng_state[0] += _STEP
    return int(np.int64(hash_counter(rng_state[0], 0) >> np.uint64(1)))


@compile_internal
def draw_uniform(rng_state: np.ndarray) -> float:
    """In the open interval (0, 1)."""
    return ((draw_key(rng_state) >> 11) + 0.5) * 2.0**-52


@compile_internal
def draw_gamma(rng_state: np.ndarray, shape: float) -> float:
    """Gamma(shape) for shape >= 1, by Marsaglia and Tsang's method."""
    offset = shape - 1 / 3
    while True:
        normal = math.sqrt(-2 * math.log(draw_uniform(rng_state))) * math.cos(
            2 * math.pi * draw_uniform(rng_state)
        )
        root = 1 + normal / math.sqrt(9 * offset)
        cube = root * root * root
        test = draw_uniform(rng_state)
        square = normal * normal
        if root > 0 and (
            test < 1 - 0.0331 * square * square
            or math.log(test) < square / 2 + offset * (1 - cube + math.log(cube))
        ):
            return offset * cube


@compile_internal
def draw_scalar_log_gamma(rng_state: np.ndarray, shape: float) -> float:
    """The log of a Gamma(shape) draw, which stays finite where the draw itself underflows."""
    if shape >= 1:
        return math.log(draw_gamma(rng_state, shape))
    return math.log(draw_gamma(rng_state, shape + 1)) + math.log(draw_uniform(rng_state)) / shape


@compile_cached
def draw_dirichlet(rng_state: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """A shape of zero gives a weight of zero."""
    weights = np.empty(len(shapes))
    largest = -math.inf
    total = 0.0
    for index in range(len(shapes)):
        weights[index] = draw_scalar_log_gamma(rng_state, shapes[index]) if shapes[index] > 0 else -math.inf
        largest = weights[index] if weights[index] > largest else largest
    for index in range(len(shapes)):
        weights[index] = math.exp(weights[index] - largest)
        total += weights[index]
    for index in range(len(shapes)):
        weights[index] /= total
    return weights


@compile_internal
def draw_binomial(rng_state: np.ndarray, trials: int, probability: float) -> int:
    """Halves the trials at their median order statistic until few successes are expected, then inverts."""
    successes = 0
    while trials * probability > 30 or (probability > 0.9 and trials > 0):
        rank = (trials + 1) // 2
        below = draw_gamma(rng_state, float(rank))
        median = below / (below + draw_gamma(rng_state, float(trials + 1 - rank)))
        if median <= probability:
            successes += rank
            trials -= rank
            probability = (probability - median) / (1 - median)
        else:
            trials = rank - 1
            probability /= median
    if trials == 0:
        return successes
    remaining = draw_uniform(rng_state)
    mass = math.exp(trials * math.log1p(-probability))
    odds = probability / (1 - probability)
    count = 0
    while remaining > mass and count < trials:
        remaining -= mass
        mass *= odds * (trials - count) / (count + 1)
        count += 1
    return successes + count


@compile_internal
def draw_poisson(rng_state: np.ndarray, rate: float) -> int:
    """Skips most events by drawing one arrival time until few events are expected, then inverts."""
    events = 0
    while rate > 30:
        rank = int(rate * 7 / 8)
        arrival = draw_gamma(rng_state, float(rank))
        if arrival > rate:
            return events + draw_binomial(rng_state, rank - 1, rate / arrival)
        events += rank
        rate -= arrival
    remaining = draw_uniform(rng_state)
    mass = math.exp(-rate)
    count = 0
    while remaining > mass > 0:
        remaining -= mass
        count += 1
        mass *= rate / count
    return events + count
