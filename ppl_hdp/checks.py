"""Argument validation shared by all packages."""

from numbers import Integral


def validate_integer(name: str, value: object, minimum: int = 1, maximum: int | None = None) -> int:
    """`value` as an int, or a ValueError that names it."""
    upper_bound = 2**63 - 1 if maximum is None else maximum
    if isinstance(value, bool) or not isinstance(value, Integral) or not minimum <= int(value) <= upper_bound:
        limits = f"of at least {minimum}" if maximum is None else f"from {minimum} to {maximum:,}"
        raise ValueError(f"{name} must be a whole number {limits}, not {value!r}")
    return int(value)
