"""The sampling settings as JSON. The keys are literals: they are part of the file format."""

from collections.abc import Mapping
from typing import Any

from ppl_hdp.inference.settings import Settings


def encode_settings(settings: Settings) -> dict[str, Any]:
    return {
        "sampler": settings.sampler,
        "chains": settings.chains,
        "warmup": settings.warmup,
        "draws": settings.draws,
        "thin": settings.thin,
        "initial_topics": settings.initial_topics,
        "seed": settings.seed,
        "adaptive": settings.adaptive,
        "backend": settings.backend,
        "on_gpu": settings.on_gpu,
    }


def decode_settings(record: Mapping[str, Any]) -> Settings:
    return Settings(
        sampler=record["sampler"],
        chains=record["chains"],
        warmup=record["warmup"],
        draws=record["draws"],
        thin=record["thin"],
        initial_topics=record["initial_topics"],
        seed=record["seed"],
        adaptive=record.get("adaptive", False),
        backend=record.get("backend", "numba"),
        on_gpu=record.get("on_gpu", False),
    )
