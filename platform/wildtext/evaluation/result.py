"""Everything that one evaluation measures, as JSON and as tables."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from wildtext.evaluation.detection import ImageEvaluation, evaluate_by_script, evaluate_protocols
from wildtext.evaluation.lines import evaluate_whole_lines_by_script
from wildtext.evaluation.protocols import MatchCounts
from wildtext.evaluation.scripts import ConfusionMatrix

_METRIC_HEADERS = ["Precision", "Recall", "F"]


@dataclass(frozen=True)
class EvaluationResult:
    image_count: int
    images: Sequence[ImageEvaluation]
    """Empty for a dataset of crops, in which nothing is detected."""
    confusion: ConfusionMatrix = field(default_factory=ConfusionMatrix)
    """Of the classifier alone, on the ground-truth regions."""
    warnings: Sequence[str] = ()
    """About images and annotations that were left out."""

    def to_dict(self) -> dict[str, Any]:
        """Return the output of `wildtext evaluate --json`."""
        metrics: dict[str, Any] = {"photos": self.image_count}
        if self.images:
            metrics["scores"] = [
                {"protocol": protocol, "set": subset} | _to_metrics(counts)
                for (protocol, subset), counts in evaluate_protocols(self.images).items()
            ]
            lines = evaluate_whole_lines_by_script(self.images)
            metrics["whole_lines"] = _to_recall(sum(lines.values(), MatchCounts())) | {
                "scripts": {name: _to_recall(lines[name]) for name in sorted(filter(None, lines))}
            }
        if scripts := evaluate_by_script(self.images):
            metrics["pipeline"] = _to_metrics(sum(scripts.values(), MatchCounts())) | {
                "scripts": {name: _to_metrics(counts) for name, counts in scripts.items()}
            }
        if confusion := self.confusion:
            classes = confusion.compute_match_counts()
            metrics["classifier"] = {
                "macro_f1": confusion.compute_macro_f1(),
                "classes": {name: _to_metrics(counts) for name, counts in classes.items()},
                "confusion": {
                    name: {other: confusion[name, other] for other in confusion.get_classes()}
                    for name in classes
                },
            }
        return metrics

    def format_tables(self) -> str:
        """Return the same metrics as plain text."""
        return "\n".join(self._iterate_sections(self.to_dict()))

    def _iterate_sections(self, metrics: dict[str, Any]) -> Iterator[str]:
        yield f"{self.image_count} {'images' if self.images else 'crops'}"
        if scores := metrics.get("scores"):
            rows = [list(row.values()) for row in scores]
            yield _format_table(["Protocol", "Set", "Words", *_METRIC_HEADERS], rows)
        if lines := metrics.get("whole_lines"):
            yield "\nWhole lines: one detection reaches both ends, to half a text height"
            yield _format_table(["Script", "Lines", "Recall"], _to_script_rows(lines))
        if pipeline := metrics.get("pipeline"):
            yield "\nWhole pipeline: IoU 0.5 and the correct script"
            yield _format_table(["Script", "Words", *_METRIC_HEADERS], _to_script_rows(pipeline))
        if classifier := metrics.get("classifier"):
            rows = [
                [name, *values.values(), *classifier["confusion"][name].values()]
                for name, values in classifier["classes"].items()
            ]
            predicted = [f"as {name}" for name in self.confusion.get_classes()]
            yield f"\nClassifier alone, on the true regions: macro F1 {classifier['macro_f1']:.4f}"
            yield _format_table(["Class", "Regions", "Precision", "Recall", "F1", *predicted], rows)


def _to_metrics(counts: MatchCounts) -> dict[str, Any]:
    return {
        "words": counts.ground_truth_count,
        "precision": counts.precision,
        "recall": counts.recall,
        "f": counts.f1,
    }


def _to_recall(counts: MatchCounts) -> dict[str, Any]:
    return {"lines": counts.ground_truth_count, "recall": counts.recall}


def _to_script_rows(metrics: dict[str, Any]) -> list[list[Any]]:
    totals = [value for key, value in metrics.items() if key != "scripts"]
    rows = [[name, *values.values()] for name, values in metrics["scripts"].items()]
    return [*rows, ["all", *totals]]


def _format_table(headers: list[str], rows: list[list[Any]]) -> str:
    """Cells are `Text`, so that a class name is never interpreted as markup."""
    table = Table(box=None, pad_edge=False)
    for header, value in zip(headers, rows[0], strict=True):
        table.add_column(Text(header), justify="left" if isinstance(value, str) else "right")
    for row in rows:
        table.add_row(*(Text(f"{v:.4f}" if isinstance(v, float) else str(v)) for v in row))
    output = io.StringIO()
    Console(file=output, width=10_000, color_system=None).print(table)
    return output.getvalue().rstrip()
