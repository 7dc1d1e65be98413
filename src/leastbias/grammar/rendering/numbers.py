"""The format of numbers in the reports of grammars."""

# From this magnitude, fixed-point notation would widen a column with meaningless digits.
_MIN_SCIENTIFIC_MAGNITUDE = 1e9


def format_decimal(value: float, digits: int) -> str:
    """Format `value` with `digits` decimals, and with no minus sign on a zero."""
    return f"{value:z.{digits}f}" if abs(value) < _MIN_SCIENTIFIC_MAGNITUDE else f"{value:.6g}"
