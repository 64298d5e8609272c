"""How each measure of performance is named and spelt."""

from __future__ import annotations

from dataclasses import dataclass

from conceptleak.report import words


@dataclass(frozen=True)
class MetricWords:
    """A share is spelt in per cent, and a difference of shares in points."""

    name: str
    is_share: bool

    @property
    def title(self) -> str:
        return words.capital(self.name)

    @property
    def unit(self) -> str:
        """What a title adds, to say what differences are in."""
        return ", in points" if self.is_share else ""

    def value(self, figure: float | None) -> str:
        return words.percent(figure) if self.is_share else words.decimal(figure)

    def rough(self, figure: float) -> str:
        """For a sentence."""
        return words.share(figure) if self.is_share else words.decimal(figure)

    def gap(self, figure: float | None) -> str:
        """A difference, without its unit."""
        return words.decimal(figure and 100 * figure, 1) if self.is_share else words.decimal(figure)

    def amount(self, figure: float) -> str:
        """A difference with its unit, for a sentence."""
        if not self.is_share:
            return words.decimal(figure)
        return f"{words.decimal(100 * figure, 0 if abs(figure) >= 0.1 else 1)} points"


METRICS: dict[str, MetricWords] = {
    "accuracy": MetricWords("accuracy", True),
    "balanced_accuracy": MetricWords("balanced accuracy", True),
    "auc": MetricWords("AUC", False),
    "r2": MetricWords("R²", False),
}
