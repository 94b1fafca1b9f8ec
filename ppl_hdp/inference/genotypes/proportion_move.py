"""A Metropolis-Hastings move of each sample's proportions, with the assignments summed out.

Given the assignments, a proportion moves by about sqrt(Fst) posterior standard deviations, and hardly ever
leaves zero. With many loci its likelihood is nearly Gaussian. So the proposal is a long, reversible walk on
a surrogate, the Dirichlet prior times a quadratic model, which reads no genotypes; the true likelihood then
accepts or rejects it (Liu's surrogate transition method). The model must not depend on the current point.
"""

import math
from typing import NamedTuple

import numpy as np

from ppl_hdp.inference.genotypes.likelihood import Ancestry, Likelihood
from ppl_hdp.inference.genotypes.quadratic import unpack_model
from ppl_hdp.numerics.compiled import compile_cached, compile_internal
from ppl_hdp.numerics.generators import draw_log_gamma
from ppl_hdp.numerics.randomness import draw_uniform

_TRANSFERS_PER_COMPONENT = 4
_SPIKE_PROBABILITY = 0.25  # of proposing near each end of a transfer


class Surrogate(NamedTuple):
    """Each sample's quadratic model of its log likelihood, in the leading components."""

    centers: np.ndarray  # (sample, component)
    models: np.ndarray  # as in `quadratic`


class Proportions(NamedTuple):
    logs: np.ndarray  # (sample, component); a sparse prior takes them far below the range of a float
    log_likelihoods: np.ndarray  # (sample,)


def draw_log_proportions(rng: np.random.Generator, shapes: np.ndarray) -> np.ndarray:
    """The logarithms of a Dirichlet draw for each row."""
    logs = draw_log_gamma(rng, shapes)
    logs -= logs.max(axis=1, keepdims=True)
    return logs - np.log(np.exp(logs).sum(axis=1, keepdims=True))


def build_surrogate(likelihood: Likelihood, center: Ancestry) -> Surrogate:
    return Surrogate(center.proportions, likelihood.estimate_sample_models(center))


def move_proportions(
    rng_state: np.ndarray,
    likelihood: Likelihood,
    surrogate: Surrogate,
    frequencies: np.ndarray,
    prior: np.ndarray,
    current: Proportions,
) -> Proportions:
    """`prior` holds each sample's concentrations. Components beyond the surrogate's stay fixed."""
    proposed = current.logs.copy("C")
    thresholds = np.empty(len(proposed))
    _walk_surrogates(rng_state, surrogate, np.ascontiguousarray(prior), proposed, thresholds)
    log_likelihoods = likelihood.evaluate(Ancestry(np.exp(proposed), frequencies))
    is_accepted = log_likelihoods - current.log_likelihoods > thresholds
    return Proportions(
        np.where(is_accepted[:, None], proposed, current.logs),
        np.where(is_accepted, log_likelihoods, current.log_likelihoods),
    )


@compile_cached
def _walk_surrogates(
    rng_state: np.ndarray, surrogate: Surrogate, prior: np.ndarray, logs: np.ndarray, thresholds: np.ndarray
) -> None:
    """Update `logs`, and write the gain in log likelihood that each sample's acceptance requires."""
    size = surrogate.centers.shape[1]
    gradient = np.empty(size)
    hessian = np.empty((size, size))
    point = np.empty(size)
    for sample in range(len(logs)):
        unpack_model(surrogate.models[sample], gradient, hessian)
        mass = 0.0
        for first in range(size):
            point[first] = math.exp(logs[sample, first])
            mass += point[first]
            for second in range(size):
                gradient[second] -= hessian[first, second] * (point[first] - surrogate.centers[sample, first])
        thresholds[sample] = math.log(draw_uniform(rng_state))
        for _ in range(_TRANSFERS_PER_COMPONENT * size * (size > 1)):
            # A pair is chosen in proportion to its sum, which a transfer keeps.
            remaining = mass * draw_uniform(rng_state)
            source = 0
            while source < size - 1 and remaining > point[source]:
                remaining -= point[source]
                source += 1
            target = (source + 1 + int(draw_uniform(rng_state) * (size - 1))) % size
            total = point[source] + point[target]
            if total < 1e-100:
                continue
            slope = gradient[target] - gradient[source]
            curvature = max(
                hessian[source, source] + hessian[target, target] - 2 * hessian[source, target], 0.0
            )
            line = _Line(
                (slope + curvature * point[target]) * total,
                curvature * total**2,
                prior[sample, target],
                prior[sample, source],
            )
            log_total = math.log(total)
            is_accepted, log_target, log_source = _draw_split(
                rng_state, line, logs[sample, target] - log_total, logs[sample, source] - log_total
            )
            if is_accepted:
                logs[sample, target] = log_target + log_total
                logs[sample, source] = log_source + log_total
                amount = total * math.exp(log_target) - point[target]
                point[target] = math.exp(logs[sample, target])
                point[source] = math.exp(logs[sample, source])
                thresholds[sample] += amount * (slope - curvature * amount / 2)
                for index in range(size):
                    gradient[index] -= amount * (hessian[target, index] - hessian[source, index])


class _Line(NamedTuple):
    """The density t^(left_shape - 1) (1 - t)^(right_shape - 1) exp(slope t - curvature t^2 / 2) on (0, 1)."""

    slope: float
    curvature: float
    left_shape: float
    right_shape: float


class _Proposal(NamedTuple):
    """A mixture of a normal distribution, and at each end a power law that matches the prior."""

    mean: float
    deviation: float
    log_left_width: float
    log_right_width: float


@compile_internal
def _draw_split(
    rng_state: np.ndarray, line: _Line, log_left: float, log_right: float
) -> tuple[bool, float, float]:
    """An independence Metropolis-Hastings step, from and to log t and log(1 - t)."""
    precision = math.sqrt(line.curvature) + 1
    proposal = _Proposal(
        min(max(line.slope / (line.curvature + 1e-9), 0.0), 1.0),
        1 / precision,
        -math.log(precision + max(-line.slope, 0.0)),
        -math.log(precision + max(line.slope - line.curvature, 0.0)),
    )
    choice = draw_uniform(rng_state)
    log_uniform = math.log(draw_uniform(rng_state))
    if choice < _SPIKE_PROBABILITY:
        new_left = proposal.log_left_width + log_uniform / line.left_shape
        new_right = math.log(-math.expm1(new_left))
    elif choice < 2 * _SPIKE_PROBABILITY:
        new_right = proposal.log_right_width + log_uniform / line.right_shape
        new_left = math.log(-math.expm1(new_right))
    else:
        normal = math.sqrt(-2 * log_uniform) * math.cos(2 * math.pi * draw_uniform(rng_state))
        split = proposal.mean + proposal.deviation * normal
        if not 0 < split < 1:
            return False, log_left, log_right
        new_left = math.log(split)
        new_right = math.log1p(-split)
    log_ratio = _get_log_weight(line, proposal, new_left, new_right) - _get_log_weight(
        line, proposal, log_left, log_right
    )
    return math.log(draw_uniform(rng_state)) < log_ratio, new_left, new_right


@compile_internal
def _get_log_weight(line: _Line, proposal: _Proposal, log_left: float, log_right: float) -> float:
    """The log of the target's density over the proposal's. The prior's powers cancel exactly."""
    split = math.exp(log_left)
    left_power = (line.left_shape - 1) * log_left
    right_power = (line.right_shape - 1) * log_right
    normal = -(((split - proposal.mean) / proposal.deviation) ** 2) / 2 - left_power - right_power
    left = (
        -line.left_shape * proposal.log_left_width - right_power
        if log_left < proposal.log_left_width
        else -math.inf
    )
    right = (
        -line.right_shape * proposal.log_right_width - left_power
        if log_right < proposal.log_right_width
        else -math.inf
    )
    largest = max(normal, left, right)
    density = (
        (1 - 2 * _SPIKE_PROBABILITY)
        * math.exp(normal - largest)
        / (proposal.deviation * math.sqrt(2 * math.pi))
    )
    density += _SPIKE_PROBABILITY * (
        line.left_shape * math.exp(left - largest) + line.right_shape * math.exp(right - largest)
    )
    return split * (line.slope - line.curvature * split / 2) - largest - math.log(density)
