"""Compiles sources to bytecode that is valid in an image, and the same on every run.

The one argument is a JSON file with the environment's folder, its prefix in the image, a folder for the results, and each
source's path with the time that it will have. The path of each result is printed. Python 3.7 or newer runs this.
"""

import json
import marshal
import os
import struct
import sys
import warnings
from importlib.util import MAGIC_NUMBER, cache_from_source


def is_valid(path: str, header: bytes) -> bool:
    """Whether a package has shipped bytecode that has this header, or that goes by its source's hash (PEP 552)."""
    try:
        with open(path, "rb") as file:
            found = file.read(len(header))
    except OSError:
        return False
    return found == header or (found[:4] == MAGIC_NUMBER and found[4:5] in (b"\1", b"\3"))


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as job:
        folder, prefix, results, sources = json.load(job)
    warnings.simplefilter("ignore")
    for path, time in sources:
        source, result = os.path.join(folder, path), cache_from_source(path)
        header = MAGIC_NUMBER + struct.pack("<III", 0, time, os.path.getsize(source))
        if is_valid(os.path.join(folder, result), header):
            continue
        with open(source, "rb") as file:
            text = file.read()
        try:
            code = marshal.dumps(compile(text, os.path.join(prefix, path), "exec", dont_inherit=True))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            # Packages ship templates and examples that do not compile.
            continue
        os.makedirs(os.path.dirname(os.path.join(results, result)), exist_ok=True)
        with open(os.path.join(results, result), "wb") as output:
            output.write(header + code)
        print(json.dumps(result))


if __name__ == "__main__":
    main()
