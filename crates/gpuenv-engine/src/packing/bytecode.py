"""Compiles sources to bytecode that is valid in an image, and the same on every run.

The one argument is a JSON file with the environment's folder, its prefix in the image, a folder for the results, and each
source's path with the time that it will have. The path of each result is printed. Python 3.7 or newer runs this.
"""

import json
import marshal
import struct
import sys
import warnings
from importlib.util import MAGIC_NUMBER, cache_from_source
from pathlib import Path


def is_valid(path: Path, header: bytes) -> bool:
    """Whether a package has shipped bytecode that has this header, or that goes by its source's hash (PEP 552)."""
    try:
        with path.open("rb") as file:
            found = file.read(len(header))
    except OSError:
        return False
    return found == header or (found[:4] == MAGIC_NUMBER and found[4:5] in (b"\1", b"\3"))


def main() -> None:
    folder, prefix, results, sources = json.loads(Path(sys.argv[1]).read_bytes())
    warnings.simplefilter("ignore")
    for path, time in sources:
        source, result = Path(folder, path), cache_from_source(path)
        header = MAGIC_NUMBER + struct.pack("<III", 0, time, source.stat().st_size)
        if is_valid(Path(folder, result), header):
            continue
        try:
            code = marshal.dumps(compile(source.read_bytes(), str(Path(prefix, path)), "exec", dont_inherit=True))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            # Packages ship templates and examples that do not compile.
            continue
        output = Path(results, result)
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(header + code)
        print(json.dumps(result))


if __name__ == "__main__":
    main()
