"""Times gpuenv beside micromamba, pixi and uv, on loopback copies of conda-forge and PyPI."""

import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

from bootstrap import Programs, find_conda_forge
from errors import BenchmarkError
from image_runner import ImageRunner
from machine import describe_machine
from mirror import Mirror
from options import Options, parse_options
from recorded_index import RecordedIndex
from report import render
from rows import IMAGE_WORK
from runner import Runner
from server import Server
from tools import TOOLS
from wheel_index import WheelIndex


def benchmark(options: Options) -> int:
    print(f"setting up in {options.work}", file=sys.stderr)
    upstream = options.upstream or find_conda_forge()
    programs = Programs(options.work / "programs", upstream)
    mirror = Mirror(options.work / "mirror", upstream, programs.path("zstd"))
    wheel_index = WheelIndex(options.work / "wheels", programs)
    server = Server(mirror, wheel_index, RecordedIndex(options.work / "recorded"), options.port)
    if options.serve:
        mirror.build(options.serve)
        with server, server.timed(options.link) if options.link else nullcontext():
            print(server.url + options.serve.url_path, flush=True)
            server.serve_forever()
        return 0

    for row in options.rows:
        mirror.build(row.channel)

    with server.running(), tempfile.TemporaryDirectory(prefix="run-", dir=options.work) as homes:
        tools = [
            TOOLS[name](options.binaries.get(name) or programs.path(name), Path(homes, name), server.url, programs)
            for name in options.tools
        ]
        versions = {tool.name: tool.version() for tool in tools}
        runner = Runner(server, tools, programs, options)
        image_runner = ImageRunner(server, tools, options.work, options.runs)
        results = []
        follows_large = False
        for row in options.rows:
            if row.is_large or follows_large:
                for tool in tools:
                    tool.forget_everything()
            follows_large = row.is_large
            # One failure should not cost the minutes spent on the other rows.
            try:
                results.append((image_runner if row.work in IMAGE_WORK else runner).measure(row))
            except BenchmarkError as error:
                print(f"error: {row.key}: {error}", file=sys.stderr)
        print(render(results, versions, describe_machine(options.work), options.runs), flush=True)
    return 0 if len(results) == len(options.rows) else 1


if __name__ == "__main__":
    try:
        sys.exit(benchmark(parse_options()))
    except (BenchmarkError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
