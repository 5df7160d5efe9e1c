"""How results print in a terminal and in a notebook."""

from html import escape

import numpy as np
from numpy.typing import ArrayLike


class Printable:
    """A result whose `__str__` is all that a person needs to see."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(str(self))}</pre>"


def numbers(values: ArrayLike, digits: int = 3) -> str:
    """A vector as "(1.23, 4.56)". Large values keep their whole part."""
    return f"({', '.join(f'{v:.0f}' if abs(v) >= 10**digits else f'{v:.{digits}g}' for v in np.ravel(values))})"
