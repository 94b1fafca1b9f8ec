"""Covariates for the documents' prior. Their formula may come from a saved file, so it is checked first."""

import ast
import re
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from ppl_hdp.data.design import MAX_COLUMNS, Design, build_design

_TRANSFORMS = {"C", "I", "bs", "cc", "center", "cr", "cs", "exp", "log", "log10", "log2", "poly", "scale"}
_FUNCTIONS = {
    *_TRANSFORMS,
    *(f"np.{name}" for name in ("abs", "cos", "exp", "log", "log10", "log1p", "log2", "sin", "sqrt")),
    *(f"contr.{name}" for name in ("helmert", "poly", "sum", "treatment")),
}
_OPERATORS = ast.Add | ast.Sub | ast.Mult | ast.Div | ast.FloorDiv | ast.Mod | ast.BitAnd | ast.BitOr
_QUOTED_NAME = re.compile(r"`[^`'\"]+`")


class Covariates(NamedTuple):
    """A centred design with uncorrelated columns of variance 1, so that units and coding do not matter."""

    values: np.ndarray  # (distinct row, coefficient)
    rows: np.ndarray  # (document,): its row of `values`, which is zero if a covariate is missing
    incomplete_count: int = 0  # of such documents

    def is_close(self, other: Covariates) -> bool:
        own, others = (each.values[each.rows] for each in (self, other))
        return own.shape == others.shape and np.allclose(own, others, atol=1e-6)

    def describe_gaps(self) -> list[str]:
        return [_describe_incomplete(self.incomplete_count, len(self.rows))] if self.incomplete_count else []

    @property
    def row_weights(self) -> np.ndarray:
        """The fraction of the documents that has each row."""
        return np.bincount(self.rows, minlength=len(self.values)) / len(self.rows)


class CovariateEncoder:
    """The levels, knots and whitening of a formula on the training documents."""

    def __init__(self, formula: str, metadata: pd.DataFrame) -> None:
        validate_formula(f"`{formula}`" if formula in metadata.columns else formula)
        self.design: Design = build_design(formula, metadata, np.ones(len(metadata), bool))
        self.document_count = len(metadata)
        matrix = self.design.matrix[:, 1:]
        self.means = matrix.mean(0)
        scales = matrix.std(0)
        _, singular_values, axes = np.linalg.svd((matrix - self.means) / scales, full_matrices=False)
        # The symmetric root keeps each column closest to its original, and has no arbitrary signs.
        self.whitening = axes.T / singular_values @ axes * np.sqrt(len(matrix)) / scales[:, None]

    def encode_training_documents(self) -> Covariates:
        matrix = np.tile(self.means, (self.document_count, 1))
        matrix[self.design.rows] = self.design.matrix[:, 1:]
        distinct, rows = np.unique(matrix, axis=0, return_inverse=True)
        return Covariates((distinct - self.means) @ self.whitening, rows, len(rows) - len(self.design.rows))

    def encode(self, metadata: pd.DataFrame) -> np.ndarray:
        """(document, coefficient). Numbers are clipped to the training range, where splines are defined."""
        training = self.design.covariates
        if absent := [name for name in training.columns if name not in metadata.columns]:
            raise ValueError(
                f"the fit has prevalence=, so new documents need the column {absent[0]!r}: pass a table as "
                "covariates=, or a corpus with metadata (--metadata)"
            )
        table = pd.DataFrame({name: _match_column(metadata[name], training[name]) for name in training})
        is_complete = table.notna().all(axis=1).to_numpy()
        if not is_complete.all():
            warnings.warn(_describe_incomplete(int((~is_complete).sum()), len(table)), stacklevel=2)
        values = np.zeros((len(table), len(self.means)))
        if is_complete.any():
            matrix = self.design.encode(table[is_complete].reset_index(drop=True))
            if not np.isfinite(matrix).all():
                raise ValueError("the formula of prevalence= is infinite or undefined for some new documents")
            values[is_complete] = (matrix[:, 1:] - self.means) @ self.whitening
        return values


def _describe_incomplete(count: int, total: int) -> str:
    return (
        f"{count:,} of {total:,} documents have a missing or unknown value of a covariate, "
        "so their prior is that of the mean covariates."
    )


def encode_covariates(formula: str | None, metadata: pd.DataFrame) -> Covariates | None:
    return None if formula is None else CovariateEncoder(formula, metadata).encode_training_documents()


def find_formula_columns(formula: str | None, metadata: pd.DataFrame) -> list[str]:
    return [] if formula is None else list(CovariateEncoder(formula, metadata).design.covariates.columns)


def validate_formula(formula: str) -> None:
    """Formulaic evaluates factors as Python. Allow only columns, literals, arithmetic and _FUNCTIONS."""
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    try:
        terms = list(Formula(formula.strip().removeprefix("~")))
        factors = [factor for term in terms for factor in term.factors]
    except (FormulaicError, SyntaxError, AttributeError, RecursionError) as error:
        raise ValueError(
            f'prevalence must list covariates, such as "party + bs(year, df=5)", not {formula!r}'
        ) from error
    for factor in factors:
        if factor.eval_method.value == "python" and not _is_allowed_source(factor.expr):
            raise ValueError(
                f"prevalence cannot use {factor.expr!r}. It takes columns, arithmetic and "
                f"{', '.join(sorted(_TRANSFORMS))}: compute anything else as a metadata column."
            )


def _is_allowed_source(source: str) -> bool:
    source = _QUOTED_NAME.sub("column", source) if not re.search(r"['\"].*`", source) else source
    try:
        return not re.search(r"[`#\\\n]", source) and _is_allowed(ast.parse(source.strip(), mode="eval").body)
    except SyntaxError, ValueError, RecursionError:
        return False


def _is_allowed(node: ast.expr) -> bool:
    match node:
        case ast.Name():
            return not node.id.startswith("__")
        case ast.Constant():
            return True
        case ast.Attribute():
            return ast.unparse(node) in _FUNCTIONS
        case ast.List() | ast.Tuple():
            return all(map(_is_allowed, node.elts))
        case ast.UnaryOp():
            return _is_allowed(node.operand)
        case ast.Compare():
            return all(map(_is_allowed, [node.left, *node.comparators]))
        case ast.BinOp(left=ast.Name(), op=ast.Pow(), right=ast.Constant(value=int() | float())):
            return _is_allowed(node.left)
        case ast.BinOp() if isinstance(node.op, _OPERATORS):
            return all(_is_allowed(each) and not _is_sequence(each) for each in (node.left, node.right))
        case ast.Call() if ast.unparse(node.func) in _FUNCTIONS:
            sizes = [*node.args[1:], *(each.value for each in node.keywords if each.arg in ("df", "degree"))]
            return (
                all(each.arg and not each.arg.startswith("_") for each in node.keywords)
                and all(map(_is_allowed, [*node.args, *(each.value for each in node.keywords)]))
                and not any(map(_may_be_large, sizes))
            )
    return False


def _is_sequence(node: ast.expr) -> bool:
    """A product with one would allocate without a limit."""
    return isinstance(node, ast.List | ast.Tuple) or isinstance(getattr(node, "value", None), str | bytes)


def _may_be_large(node: ast.expr) -> bool:
    value = getattr(node, "value", None)
    return isinstance(node, ast.BinOp | ast.UnaryOp) or (
        isinstance(value, int | float) and value > MAX_COLUMNS
    )


def _match_column(values: pd.Series, training: pd.Series) -> pd.Series:
    """`values` within the range or among the levels of `training`; other levels become missing."""
    values = values.reset_index(drop=True)
    training = training.infer_objects()
    try:
        if training.dtype.kind == "M":
            limits = training.dt.tz_localize(None)
            return pd.to_datetime(values).dt.tz_localize(None).clip(limits.min(), limits.max())
        if training.dtype.kind in "iufb":
            return pd.to_numeric(values).astype(float).clip(float(training.min()), float(training.max()))
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"{training.name!r} must have the type it had in the fit, {training.dtype}"
        ) from error
    levels = {str(level): level for level in training.unique()}
    return values.astype(object).map(lambda value: levels.get(str(value))).astype(training.dtype)
