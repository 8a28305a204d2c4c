"""Writes the facts file's wheel rows from the real wheels on a package index, or checks them."""

import argparse
import difflib
import sys
import tomllib
from pathlib import Path

from failure import WheelFactsError
from index import default_index, releases
from reader import Reader, Source
from table import project_rows, row_start

FACTS_FILE = Path(__file__).resolve().parents[2] / "crates/gpuenv-model/facts.toml"
START_MARKER = "  # Start of the rows that scripts/wheel_facts writes.\n"
END_MARKER = "  # End of the rows that scripts/wheel_facts writes.\n"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/wheel_facts", description=__doc__)
    parser.add_argument("projects", nargs="*", help="read only these, and keep the other rows (default: all)")
    parser.add_argument("--check", action="store_true", help="change nothing, and fail if the rows are out of date")
    parser.add_argument("--index", help="the index's address (default: PIP_INDEX_URL, or else pip's default)")
    parser.add_argument("--facts", type=Path, default=FACTS_FILE, help="the facts file (default: this repository's)")
    return parser.parse_args()


def split_at_markers(text: str) -> tuple[str, str, str]:
    """The text before the rows, the rows, and the text after them."""
    start = text.find(START_MARKER)
    end = text.find(END_MARKER)
    if not 0 <= start < end:
        raise WheelFactsError(f"the facts file needs these lines, in this order:\n{START_MARKER}{END_MARKER}")
    start += len(START_MARKER)
    return text[:start], text[start:end], text[end:]


def parse_facts(text: str) -> tuple[list[Source], list[str]]:
    """The projects to read, and the libraries whose names give CUDA's major version."""
    try:
        facts = tomllib.loads(text)
        sources = [
            Source(row["project"], row["oldest"], row.get("version_files", []), row.get("libraries", []))
            for row in facts["wheel_sources"]
        ]
        return sources, facts["packages"]["major_versioned_libraries"]
    except tomllib.TOMLDecodeError as error:
        raise WheelFactsError(f"the facts file is not valid TOML: {error}") from error
    except KeyError as error:
        raise WheelFactsError(f"the facts file lacks the key {error}") from error


def derive_rows(text: str, chosen: list[str], index: str) -> list[str]:
    """New rows for the chosen projects, or for all if none is chosen, and the present rows of the others."""
    sources, cuda_stems = parse_facts(text)
    if unknown := set(chosen) - {source.project for source in sources}:
        raise WheelFactsError(f"`wheel_sources` in the facts file does not list {', '.join(sorted(unknown))}")

    _, present_rows, _ = split_at_markers(text)
    reader = Reader(cuda_stems)
    rows = []
    for source in sources:
        if not chosen or source.project in chosen:
            rows += project_rows(reader, source, releases(index, source.project, source.oldest))
        else:
            rows += [row for row in present_rows.splitlines() if row.startswith(row_start(source.project))]
    return rows


def main(options: argparse.Namespace) -> None:
    facts_file: Path = options.facts
    rows = derive_rows(facts_file.read_text(), options.projects, options.index or default_index())

    # Reading wheels takes minutes, in which the rest of the file may have been edited.
    before, present_rows, after = split_at_markers(facts_file.read_text())
    if not options.check:
        facts_file.write_text(before + "".join(f"{row}\n" for row in rows) + after)
    elif rows != present_rows.splitlines():
        print("\n".join(difflib.unified_diff(present_rows.splitlines(), rows, "file", "wheels", lineterm="")))
        raise WheelFactsError("the wheel rows are out of date; run this again without --check")


if __name__ == "__main__":
    try:
        main(parse_options())
    except (WheelFactsError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
