"""The counts that a labeling job reports."""

from collections import Counter
from dataclasses import dataclass, field

MAX_REPORTED_ERRORS = 5


@dataclass
class LabelSummary:
    """What one run of a labeling job did. An image counts as one page."""

    labeled_count: int = 0
    """Pages labeled in this run."""
    failed_count: int = 0
    """Pages that failed in this run."""
    unreadable_count: int = 0
    """The failures that the storage caused. Above 0, the job is worth running again."""
    already_done_count: int = 0
    """Files that an earlier run had finished."""
    skipped_count: int = 0
    """Hidden files, and files that are not images."""
    removed_count: int = 0
    """Rows removed because their file or archive member is gone."""
    total_count: int = 0
    """Pages known so far to need labeling. At the end, `labeled_count + failed_count`."""
    script_counts: Counter[str] = field(default_factory=Counter)
    """The regions found in this run, by script."""
    errors: list[tuple[str, str]] = field(default_factory=list)
    """The URI and message of the first five failures."""
    guessed_encodings: dict[str, str] = field(default_factory=dict)
    """For each encoding that was guessed for zip member names, the first such archive."""
    elapsed_s: float = 0.0

    def merge_counts(self, other: LabelSummary) -> None:
        """Add the counts of `other`, which covers other pages."""
        for name, count in vars(other).items():
            if name.endswith("_count"):
                setattr(self, name, getattr(self, name) + count)
        self.script_counts.update(other.script_counts)
        self.errors = (self.errors + other.errors)[:MAX_REPORTED_ERRORS]
        self.guessed_encodings = other.guessed_encodings | self.guessed_encodings
