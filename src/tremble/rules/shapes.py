"""The functions of the step number t that schedules are sums of. ``str`` gives each as a formula."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tremble.errors import TrembleError

Floats = NDArray[np.float64]


def number_text(value: float) -> str:
    """The shortest text that reads back as the same float."""
    return repr(float(value)).removesuffix(".0")


class Shape:
    """A function of t. Built-in shapes are monotone, so two ends bound them."""

    def __call__(self, t: Floats) -> Floats:
        raise NotImplementedError


@dataclass(frozen=True)
class PowerShape(Shape):
    exponent: float
    offset: float = 0.0

    def __call__(self, t: Floats) -> Floats:
        return np.power(t + self.offset, self.exponent)

    def __str__(self) -> str:
        base = f"(t + {number_text(self.offset)})" if self.offset else "t"
        return f"{base}^{number_text(self.exponent)}"


FLAT = PowerShape(0.0)


@dataclass(frozen=True)
class GeometricShape(Shape):
    start: float
    end: float
    steps: int

    def __call__(self, t: Floats) -> Floats:
        moving = self.start * np.power(self.end / self.start, (t - 1) / (self.steps - 1))
        return np.clip(moving, min(self.start, self.end), max(self.start, self.end))

    def __str__(self) -> str:
        return f"geometric({number_text(self.start)}, {number_text(self.end)}, {self.steps})"


@dataclass(frozen=True)
class LogShape(Shape):
    exponent: float = 1.0
    offset: float = 0.0

    def __call__(self, t: Floats) -> Floats:
        return np.power(np.log(t + self.offset), self.exponent)

    def __str__(self) -> str:
        inner = f"t + {number_text(self.offset)}" if self.offset else "t"
        return f"ln({inner})" + (f"^{number_text(self.exponent)}" if self.exponent != 1 else "")


@dataclass(frozen=True)
class ExponentialShape(Shape):
    ratio: float

    def __call__(self, t: Floats) -> Floats:
        # Held above zero, which it never truly reaches.
        return np.maximum(np.power(self.ratio, t), 1e-250)

    def __str__(self) -> str:
        return f"{number_text(self.ratio)}^t"


@dataclass(frozen=True)
class PSeriesShape(Shape):
    p: float

    def __call__(self, t: Floats) -> Floats:
        raise TrembleError("A p-series depends on the numbers of players and actions, so it needs a game.")

    def __str__(self) -> str:
        return f"p_series({number_text(self.p)})"


@dataclass(frozen=True)
class FunctionShape(Shape):
    function: Callable[[int], float]

    def __call__(self, t: Floats) -> Floats:
        values = np.empty(len(t))
        for index, step in enumerate(t.astype(np.int64).tolist()):
            try:
                values[index] = self.function(step)
            except Exception as error:
                raise TrembleError(f"The schedule {self} failed at step {step}: {error!r}.") from error
        return values

    def __str__(self) -> str:
        return f"{getattr(self.function, '__name__', type(self.function).__name__)}(t)"
