"""Money is a whole number of billionths of a US dollar, so that sums are exact."""

from decimal import Decimal

PLACES = 9


def from_dollars(dollars: float) -> int:
    # Its text is the decimal that was written, which the float is not.
    return round(Decimal(str(dollars)).scaleb(PLACES))


def to_dollars(amount: int) -> float:
    """Convert for JSON, which prints it exactly up to a million dollars."""
    return amount / 1e9


def format_dollars(amount: int) -> str:
    whole, _, fraction = f"{Decimal(amount).scaleb(-PLACES):.{PLACES}f}".partition(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"
