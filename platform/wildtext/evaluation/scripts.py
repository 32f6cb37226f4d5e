"""Metrics of script classification."""

from collections import Counter
from statistics import fmean

from wildtext.evaluation.protocols import MatchCounts


class ConfusionMatrix(Counter[tuple[str, str]]):
    """Counts by (true class, predicted class)."""

    def get_classes(self) -> list[str]:
        """Return every true or predicted class, sorted."""
        return sorted({name for pair in self for name in pair})

    def compute_match_counts(self) -> dict[str, MatchCounts]:
        """Return the counts of each class that occurs in the ground truth."""
        classes = self.get_classes()
        counts = {
            name: MatchCounts(
                ground_truth_count=sum(self[name, other] for other in classes),
                detection_count=sum(self[other, name] for other in classes),
                recall_credit=self[name, name],
                precision_credit=self[name, name],
            )
            for name in classes
        }
        return {name: count for name, count in counts.items() if count.ground_truth_count}

    def compute_macro_f1(self) -> float:
        return fmean(counts.f1 for counts in self.compute_match_counts().values())
