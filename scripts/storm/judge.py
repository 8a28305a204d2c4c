"""Tells which generation an environment is, by every path in it, and refuses a mixture."""

from collections.abc import Iterator
from pathlib import Path

from arena import Arena, BrokenPromiseError, Outcome
from catalog import EXTRA_PACKAGE, EXTRA_WHEEL, GENERATIONS, PACKAGES, WHEELS, environment_file

# Each path with its content.
Tree = frozenset[tuple[str, str]]

# These tell how an environment came about, or are gpuenv's own working files.
UNCOMPARED = ("conda-meta/history", "conda-meta/state", "conda-meta/gpuenv", ".gpuenv-")
# A file that is written just before a kill may be the user's, so gpuenv rescues it, and `env remove` then keeps it.
KEPT_AFTER_REMOVAL = {".gpuenv-removed", ".gpuenv-work.rescued"}
DIFFERENCES_SHOWN = 10


def reference_prefix(generation: str) -> str:
    return f"./reference-{generation}"


class Judge:
    """It compares with environments that were made undisturbed."""

    def __init__(self, arena: Arena) -> None:
        self.folder = arena.folder
        self.generations: dict[str, Tree] = {}
        for generation in GENERATIONS:
            prefix = reference_prefix(generation)
            arena.succeed(f"create -p {prefix} -f {environment_file(generation)}")
            self.generations[generation] = _read_tree(self.folder / prefix)

        self.extras: list[Tree] = []
        arena.succeed(f"create -p extras -f {environment_file(GENERATIONS[0])}")
        for line in (f"install -p extras {EXTRA_PACKAGE}", f"pip install -p extras {EXTRA_WHEEL}"):
            before = _read_tree(self.folder / "extras")
            arena.succeed(line)
            self.extras.append(_read_tree(self.folder / "extras") - before)

    def generation_of(self, prefix: str) -> str | None:
        """Returns None if there is no environment at the prefix."""
        folder = self.folder / prefix
        if not folder.exists() or {path.name for path in folder.iterdir()} == KEPT_AFTER_REMOVAL:
            return None
        tree = _read_tree(folder)
        for extra in self.extras:
            if extra <= tree:
                tree -= extra
        nearest = min(GENERATIONS, key=lambda generation: len(tree ^ self.generations[generation]))
        differing = sorted({path for path, _ in tree ^ self.generations[nearest]})
        if differing:
            shown = ", ".join(differing[:DIFFERENCES_SHOWN])
            raise BrokenPromiseError(f"{prefix} differs from generation {nearest} at {len(differing)} paths: {shown}")
        return nearest


def generation_named(outcome: Outcome, versions: dict[str, str]) -> str:
    """The one generation that a command's answer gives for the packages and wheels."""
    generations = {versions.get(name) for name in PACKAGES + WHEELS}
    generation = generations.pop()
    if generations or generation is None:
        raise outcome.broken(f"shows a mixture: {versions}")
    return generation


def listed_generation(outcome: Outcome) -> str:
    return generation_named(outcome, {package["name"]: package["version"] for package in outcome.json()})


def _read_tree(prefix: Path) -> Tree:
    return frozenset(_entries(prefix, prefix))


def _entries(prefix: Path, folder: Path) -> Iterator[tuple[str, str]]:
    for path in folder.iterdir():
        name = str(path.relative_to(prefix))
        if name.startswith(UNCOMPARED):
            continue
        if path.is_symlink():
            yield name, f"-> {path.readlink()}"
        elif path.is_dir():
            yield name, "a folder"
            yield from _entries(prefix, path)
        else:
            yield name, _content(prefix, path)


def _content(prefix: Path, file: Path) -> str:
    """Without what depends on where the environment is."""
    text = file.read_text(errors="replace")
    if file.parent.name == "conda-meta":
        return "a record" if text else ""
    if file.name == "RECORD":
        return "\n".join(line.partition(",")[0] for line in text.splitlines())
    return text.replace(str(prefix), "PREFIX")
