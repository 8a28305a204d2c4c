"""Loads the shared libraries that a wheel needs and cannot find, just before its own.

gpuenv installs a copy beside each such wheel, and a `.pth` file that calls `install`. A library
that is loaded already serves every later request for its name.
"""

import os
import sys


class Preloader:
    """Waits on `sys.meta_path` for the first import of one of the wheel's modules."""

    def __init__(self, modules: "list[str]", libraries: "list[str]") -> None:
        self.modules = modules
        self.libraries = libraries

    def find_spec(self, name: str, *_: object) -> None:
        if name in self.modules:
            self.load()

    def load(self) -> None:
        libraries, self.libraries = self.libraries, []
        if not libraries:
            return
        import _ctypes
        import glob

        # conda's packages have first say, since they would load their own copy in any case.
        folders = [
            glob.escape(os.path.join(sys.prefix, "lib")),
            os.path.join(glob.escape(os.path.dirname(__file__)), "nvidia", "*", "lib"),
        ]
        for library in libraries:
            found = (sorted(glob.glob(os.path.join(folder, library))) for folder in folders)
            for path in next(filter(None, found), []):
                try:
                    _ctypes.dlopen(path)
                except OSError:
                    # The wheel reports what it lacks, if it turns out to need it.
                    continue


def install(modules: "list[str]", libraries: "list[str]") -> None:
    import _ctypes

    preloader = Preloader(modules, libraries)
    sys.meta_path.insert(0, preloader)

    # A program may also open one of the wheel's libraries by its path, without any import.
    folders = tuple(os.path.join(os.path.dirname(__file__), name, "") for name in modules)
    dlopen = _ctypes.dlopen

    def load_and_open(name: str, *flags: int) -> int:
        if str(name).startswith(folders):
            preloader.load()
        return dlopen(name, *flags)

    _ctypes.dlopen = load_and_open  # type: ignore[assignment]
