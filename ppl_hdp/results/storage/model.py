"""A model as JSON, and as text. A NumPyro prior is kept as the table that the samplers use."""

import base64
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from ppl_hdp.models.admixtures import HDP, Admixture, AdmixtureModel
from ppl_hdp.models.keywords import Keywords
from ppl_hdp.models.known import KnownComponents
from ppl_hdp.models.priors import GammaPrior, TabulatedPrior, tabulate

_KEYS = {
    "HDP": ("max_topics", "alpha", "beta", "gamma"),
    "Admixture": ("num_topics", "alpha", "beta", "symmetric"),
}
# Absent from the earliest files.
_OPTIONAL_KEYS = ("likelihood", "dispersion", "known", "keywords", "keyword_weight", "prevalence")


def encode_model(model: AdmixtureModel) -> dict[str, Any]:
    kind = "HDP" if isinstance(model, HDP) else "Admixture"
    return {
        "type": kind,
        **{key: encode_argument(getattr(model, key)) for key in _KEYS[kind] + _OPTIONAL_KEYS},
    }


def decode_model(record: dict[str, Any]) -> AdmixtureModel:
    arguments = {key: decode_argument(record[key]) for key in _KEYS[record["type"]]}
    arguments["likelihood"] = "multinomial"
    arguments |= {key: decode_argument(record[key]) for key in _OPTIONAL_KEYS if key in record}
    return HDP(**arguments) if record["type"] == "HDP" else Admixture(**arguments)


def format_model(model: Any) -> str:
    """Such as "HDP()" or "Admixture(num_topics=20, beta=0.01)": defaults are left out."""
    if not isinstance(model, AdmixtureModel):
        return type(model).__name__
    parts = [
        f"{each.name}={_format_argument(value)}"
        for each in sorted(fields(model), key=lambda each: each.kw_only is True)
        if each.repr and (value := getattr(model, each.name)) not in (each.default, "multinomial")
    ]
    return f"{type(model).__name__}({', '.join(parts)})"


def encode_argument(value: Any) -> Any:
    if isinstance(value, GammaPrior):
        return {"prior": "gamma", "concentration": value.concentration, "rate": value.rate}
    if isinstance(value, TabulatedPrior) or hasattr(value, "log_prob"):
        table = tabulate(value)
        density = _encode_floats(table.log_density)
        return {"prior": "table", "lower": table.lower, "upper": table.upper, "log_density": density}
    if isinstance(value, Keywords):
        return {"topics": list(value), "keywords": [list(terms) for terms in value.values()]}
    if isinstance(value, KnownComponents):
        terms = [str(term) for term in value.table.columns]
        return {"names": value.names, "terms": terms, "probabilities": _encode_floats(value.table.to_numpy())}
    return value.item() if isinstance(value, np.generic) else value


def decode_argument(record: Any) -> Any:
    if not isinstance(record, dict):
        return record
    if "keywords" in record:
        return dict(zip(record["topics"], record["keywords"], strict=True))
    if "probabilities" in record:
        values = _decode_floats(record["probabilities"]).reshape(len(record["names"]), -1)
        return KnownComponents(pd.DataFrame(values, record["names"], record["terms"]))
    if record["prior"] == "gamma":
        return GammaPrior(record["concentration"], record["rate"])
    return TabulatedPrior(record["lower"], record["upper"], _decode_floats(record["log_density"]))


def _encode_floats(values: np.ndarray) -> str:
    return base64.b64encode(values.astype("<f8").tobytes()).decode()


def _decode_floats(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text, validate=True), "<f8").astype(float)


def _format_argument(value: Any) -> str:
    if isinstance(value, TabulatedPrior) or hasattr(value, "log_prob"):
        return type(value).__name__
    if isinstance(value, str):
        return repr(value)
    return f"{value:g}" if isinstance(value, float) else str(value)
