"""What was measured in one row."""

import sys
from dataclasses import dataclass, field

from process import Sample
from rows import Row

BASELINE = "baseline"


@dataclass(frozen=True)
class Result:
    row: Row
    # By tool name, and under BASELINE for the row's second yardstick.
    samples: dict[str, list[Sample]] = field(default_factory=dict)
    # For a GPU target, what each tool chose: they may not have solved for the same thing.
    builds: dict[str, str] = field(default_factory=dict)
    # By tool name.
    image_bytes: dict[str, int] = field(default_factory=dict)
    pushed_bytes: dict[str, int] = field(default_factory=dict)

    def add(self, name: str, sample: Sample) -> None:
        """Keep a sample, and show it at once."""
        self.samples.setdefault(name, []).append(sample)
        seconds = f"{'over ' if sample.is_overdue else ''}{sample.seconds:.3f} s"
        figures = f"{seconds}, {sample.cpu_seconds:.3f} s of CPU, {sample.peak_bytes / 1e6:.0f} MB"
        print(f"{self.row.key}: {name} {figures}", file=sys.stderr)
