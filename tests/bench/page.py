"""One section's results as Markdown: tables, targets and failures."""

import math
import operator
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from harness import Series

MIB = 1 << 20
COMPARISONS = {"<": operator.lt, "≤": operator.le, "≥": operator.ge, "=": operator.eq}


def number(value: float, digits: int = 3) -> str:
    """At least that many significant digits, and never an exponent."""
    if not math.isfinite(value):
        return "n/a"
    magnitude = math.floor(math.log10(abs(value))) if value else digits
    return f"{value:,.{max(0, digits - 1 - magnitude)}f}"


def median(values: Sequence[float]) -> float:
    """NaN for what could not be measured, which meets no target."""
    return statistics.median(values) if values and all(map(math.isfinite, values)) else math.nan


def spread(values: Sequence[float], digits: int = 3) -> str:
    """The median and the quartiles."""
    if len(values) < 2 or math.isnan(median(values)):
        return number(median(values), digits)
    low, middle, high = statistics.quantiles(values, method="inclusive")
    return f"{number(middle, digits)} ({number(low, digits)} to {number(high, digits)})"


def ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator > 0 else math.nan


def paired(numerators: Sequence[float], denominators: Sequence[float]) -> list[float]:
    """Round by round, which cancels slow changes in the machine's speed. Empty if either side failed."""
    return [ratio(one, other) for one, other in zip(numerators, denominators, strict=False)]


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join("| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows))


@dataclass
class Target:
    what: str
    value: float
    comparison: str
    limit: float

    @property
    def met(self) -> bool:
        return bool(COMPARISONS[self.comparison](self.value, self.limit))

    def row(self) -> list[str]:
        share = number(self.value / self.limit) if self.limit else ""
        wanted = f"{self.comparison} {self.limit:,.10g}"
        return [self.what, number(self.value, 4), wanted, share, "met" if self.met else "**MISSED**"]


def targets_table(targets: Iterable[Target]) -> str:
    header = ["target", "measured", "wanted", "measured / wanted", "verdict"]
    return markdown_table(header, (target.row() for target in targets))


@dataclass
class Page(Series):
    blocks: list[str] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)

    def say(self, text: str) -> None:
        self.blocks.append(text)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        self.blocks.append(markdown_table(header, rows))

    def target(self, what: str, value: float, comparison: str, limit: float) -> None:
        self.targets.append(Target(what, value, comparison, limit))

    def markdown(self) -> str:
        failures = [f"**FAILED** {name}: {reason}" for name, reason in self.failures.items()]
        targets = [targets_table(self.targets)] if self.targets else []
        return "\n\n".join([*self.blocks, *targets, *failures])
