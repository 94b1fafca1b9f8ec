"""Design matrices from a formula and the documents' metadata."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

MAX_COLUMNS = 500
# A name in backticks, or one that is no string, function, keyword argument or attribute.
_VARIABLE = re.compile(r"""`([^`]+)`|'[^']*'|"[^"]*"|(?<![\w.])([^\W\d][\w.]*+)(?!\s*(?:\(|=(?!=)))""")
_SECONDS_PER_YEAR = 365.2425 * 24 * 3600


class Design(NamedTuple):
    matrix: np.ndarray  # (document of `rows`, coefficient), of full column rank, with the intercept first
    names: pd.Index
    rows: np.ndarray  # the documents that have every covariate
    covariates: pd.DataFrame  # their values of the formula's columns
    spec: Any  # Formulaic's ModelSpec, which holds the levels and knots

    def encode(self, covariates: pd.DataFrame) -> np.ndarray:
        """The matrix of other values of the same covariates."""
        return np.asarray(self.spec.get_model_matrix(_convert_columns(covariates), context={}), float)


def build_design(formula: str, metadata: pd.DataFrame, usable: np.ndarray) -> Design:
    """Documents that are not `usable`, or that lack a covariate, are left out."""
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    if not isinstance(formula, str) or not formula.strip(" ~"):
        raise ValueError(f'formula must be a string such as "party + bs(year, df=5)", not {formula!r}')
    if formula.partition("~")[0].strip() and "~" in formula and formula not in metadata.columns:
        raise ValueError(f"the formula lists only covariates: remove the part of {formula!r} before the ~")
    formula = f"`{formula}`" if formula in metadata.columns else formula.strip().removeprefix("~")
    try:
        parsed = Formula(formula)
        covariates = _select_covariates(metadata, formula)
        rows = np.flatnonzero(usable & covariates.notna().all(axis=1).to_numpy())
        covariates = covariates.iloc[rows].reset_index(drop=True)
        _check_variation(covariates)
        with np.errstate(all="ignore"):
            table = parsed.get_model_matrix(_convert_columns(covariates), context={}, na_action="ignore")
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"cannot use the formula {formula!r}: {str(error).splitlines()[0]}") from error
    design = Design(np.asarray(table, float), table.columns, rows, covariates, table.model_spec)
    _check_matrix(design)
    return design


def _select_covariates(metadata: pd.DataFrame, formula: str) -> pd.DataFrame:
    """Formulaic's own list of variables misses those inside splines."""
    names = {quoted or plain for quoted, plain in _VARIABLE.findall(formula)} - {""}
    names = {name if name in metadata.columns else name.partition(".")[0] for name in names}
    if absent := sorted(names - {*metadata.columns, "np", "True", "False", "None", "contr"}):
        known = ", ".join(map(repr, metadata.columns[:20])) or "none"
        raise ValueError(
            f"the corpus has no metadata column {absent[0]!r}; it has {known}. "
            "Put a name with spaces or signs between backticks."
        )
    return metadata[[name for name in metadata.columns if name in names]]


def _convert_columns(covariates: pd.DataFrame) -> pd.DataFrame:
    """Dates become years, so that they have slopes and splines. Flags become 0 and 1."""
    columns = {}
    for name, values in covariates.items():
        values = values.infer_objects()
        if values.dtype.kind == "M":
            elapsed = values.dt.tz_localize(None) - pd.Timestamp("1970-01-01")
            values = 1970 + elapsed.dt.total_seconds() / _SECONDS_PER_YEAR
        elif values.dtype.kind in "iufb":
            values = values.astype(int if values.dtype.kind in "iub" else float)
        elif isinstance(values.dtype, pd.CategoricalDtype):
            values = values.cat.remove_unused_categories()
        else:
            values = values.astype(str).astype(object)
        columns[name] = values
    return pd.DataFrame(columns, covariates.index)


def _check_variation(covariates: pd.DataFrame) -> None:
    if not len(covariates):
        raise ValueError(f"no document has tokens and a value for all of {', '.join(covariates.columns)}")
    for name, values in covariates.items():
        level_count = values.nunique()
        if level_count == 1:
            raise ValueError(f"{name!r} is constant ({values.iloc[0]}), so it has no effect to estimate")
        if level_count > MAX_COLUMNS and values.infer_objects().dtype.kind not in "iufM":
            raise ValueError(
                f"{name!r} has {level_count:,} categories, and at most {MAX_COLUMNS} are allowed"
            )


def _check_matrix(design: Design) -> None:
    matrix, names = design[:2]
    if names[:1].tolist() != ["Intercept"] or len(names) == 1:
        raise ValueError("the formula needs a covariate, and must keep its intercept")
    if len(names) > min(MAX_COLUMNS, len(matrix) - 1):
        raise ValueError(
            f"the formula has {len(names):,} coefficients for {len(matrix):,} documents; it needs fewer "
            f"than the documents, and at most {MAX_COLUMNS}"
        )
    if not (finite := np.isfinite(matrix).all(0)).all():
        raise ValueError(f"{names[finite.argmin()]} is infinite or undefined for some documents")
    centred = matrix[:, 1:] - matrix[:, 1:].mean(0)
    triangle = np.linalg.qr(centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300), mode="r")
    if (dependent := np.abs(triangle.diagonal()) < 1e-7).any():
        column = int(dependent.argmax())
        weights = np.linalg.lstsq(triangle[:column, :column], triangle[:column, column])[0]
        others = ", ".join(names[1 : column + 1][np.abs(weights) > 1e-6][:8]) or "the intercept"
        raise ValueError(
            f"the covariates are collinear: {names[column + 1]} is determined by {others}. Leave one out; "
            "for a column that groups the documents, use groups= (--groups)"
        )
