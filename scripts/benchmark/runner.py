"""Measures a row: an untimed warm-up, then rounds in which the tools take turns."""

import itertools
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import recorded_index
from answers import check_reason, check_resolution, check_solution
from bootstrap import Programs
from errors import BenchmarkError
from installed import check_environment, check_project, check_same_wheels, installed_wheels
from options import Options
from process import Command, Sample
from repodata import SUBDIRS
from result import BASELINE, Result
from rows import FEW_WHEELS, Baseline, Row, Work
from server import Server
from timing import time_command
from tools import Gpuenv, Request, Tool

SHARDS_WARM_UP_SECONDS = 20
# These runs leave the environment as the warm-up made it.
KEEPS_PROJECT = (Work.INSTALL_SATISFIED, Work.RUN, Work.DRY_RUN, Work.SYNC, Work.RUN_PROJECT)

Trial = Callable[[Request], Sample]


class Runner:
    def __init__(self, server: Server, tools: Sequence[Tool], programs: Programs, options: Options) -> None:
        self._server = server
        self._tools = tools
        self._programs = programs
        self._options = options
        self._serial = itertools.count(1)

    def measure(self, row: Row) -> Result:
        tools = [tool for tool in self._tools if _takes_part(row, tool)]
        if not tools:
            raise BenchmarkError("none of the tools can do this work")
        request = self._request(row, tools[0])
        result = Result(row)
        wheels: dict[str, set[str]] = {}
        one_by_one = row.is_large and self._options.save_disk
        for group in [[tool] for tool in tools] if one_by_one else [tools]:
            self._take_turns(result, group, request)
            if row.work in (Work.INSTALL_WHEELS, Work.CREATE_FROM_FILE) and not row.baseline:
                wheels |= {tool.name: installed_wheels(tool) for tool in group}
            if one_by_one:
                group[0].forget_everything()
        check_same_wheels(wheels)
        return result

    def _take_turns(self, result: Result, tools: Sequence[Tool], request: Request) -> None:
        row = result.row
        for tool in tools:
            self._warm_up(row, tool, request)
        trials: list[tuple[str, Trial]] = [
            (tool.name, partial(self._time_tool, row, tool, result.builds)) for tool in tools
        ]
        if baseline := self._baseline(row, tools, request):
            trials.append((BASELINE, baseline))
        for run in range(1 if row.is_long else self._options.runs):
            variant = self._unseen(row, request)
            # Rotate, so that no tool always follows the same one's clean-up.
            first = run % len(trials)
            for name, trial in trials[first:] + trials[:first]:
                if not any(sample.is_overdue for sample in result.samples.get(name, [])):
                    result.add(name, trial(variant))

    def _request(self, row: Row, chooser: Tool) -> Request:
        request = Request(self._server.url + row.channel.url_path, row.packages, row.cuda, row.device)
        if row.resolved:
            return replace(request, wheels=row.resolved, index_url=self._server.url + recorded_index.URL_PATH)
        if row.wheels:
            self._server.wheel_index.build(row.wheels)
            self._server.wheel_index.stock(row.wheels)
            index_url = self._server.url + row.wheels.url_path
            return replace(request, wheels=row.wheels.requirements, index_url=index_url, copies=row.copies)
        if row.work is Work.CREATE_FROM_LIST:
            listed = chooser.choose(request)
            self._server.mirror.stock(file.url for file in listed)
            return replace(request, listed=listed)
        return request

    def _warm_up(self, row: Row, tool: Tool, request: Request) -> None:
        """Fill the mirror, the page cache and whatever caches the timed runs may use, with the least work."""
        has_index = request.channel_url in tool.cached_channels
        if request.listed or (row.work is Work.SOLVE and has_index) or (row.work is Work.INSTALL_WHEELS and row.cold):
            return
        print(f"{row.key}: warming up {tool.name}", file=sys.stderr)
        if row.work is Work.SOLVE and row.channel.has_shards:
            # Shards are fetched before the search, so a solve that is cut short has them too.
            _prepare(row, tool, request).measure(deadline=SHARDS_WARM_UP_SECONDS, must_fail=bool(row.clash))
        elif row.work is Work.SOLVE:
            # An index without shards is cached whole, whatever the request.
            tool.choose(replace(request, packages={"python": ""}))
            tool.cached_channels.add(request.channel_url)
        elif row.work is Work.CREATE and row.cold:
            self._server.mirror.stock(file.url for file in tool.choose(request))
        else:
            tool.forget_project()
            if row.work in (Work.SYNC, Work.RUN_PROJECT):
                tool.start_project(request).output()
                check_project(tool, request)
            elif row.work in KEEPS_PROJECT:
                tool.create(request).output()
            _prepare(row, tool, self._unseen(row, request)).output()

    def _unseen(self, row: Row, request: Request) -> Request:
        """Add a bound that excludes nothing: the work stays the same, but no remembered answer fits."""
        if row.work is Work.SOLVE:
            return replace(request, packages={**request.packages, "pytorch": f">=0.0.{next(self._serial)}"})
        if row.work is Work.DRY_RUN:
            return replace(request, wheels=[f"{name}<{9000 + next(self._serial)}" for name in request.wheels])
        return request

    def _baseline(self, row: Row, tools: Sequence[Tool], request: Request) -> Trial | None:
        gpuenv = next((tool for tool in tools if tool.name == Gpuenv.name), None)
        if row.baseline is Baseline.NO_GPU and gpuenv:
            return lambda variant: self._time_tool(row, gpuenv, {}, replace(variant, cuda=""))
        if row.baseline is Baseline.FEW_WHEELS and gpuenv:
            smaller = replace(row, wheels=FEW_WHEELS)
            few = self._request(smaller, gpuenv)
            self._warm_up(smaller, gpuenv, few)
            return lambda _: self._time_tool(smaller, gpuenv, {}, few)
        if row.baseline is Baseline.DOWNLOAD:
            tool = gpuenv or tools[0]
            urls = [f"{request.channel_url}/{subdir}/repodata.json.zst" for subdir in SUBDIRS]
            urls += [file.url for file in tool.choose(request)]
            outputs = [argument for url in urls for argument in ("-o", os.devnull, url)]
            curl = self._programs.path("curl")
            download = Command([curl, "-q", "-fsS", "--fail-early", "-Z", "--parallel-immediate", *outputs], {})
            return lambda _: time_command(self._server, row, "curl", download)
        return None

    def _time_tool(self, row: Row, tool: Tool, builds: dict[str, str], request: Request) -> Sample:
        if row.cold:
            tool.forget_everything()
        deadline = self._options.deadline if row.work is Work.SOLVE else None
        sample = time_command(self._server, row, tool.name, _prepare(row, tool, request), deadline)
        if row.work is Work.DRY_RUN:
            builds[tool.name] = check_resolution(tool, sample, row.resolved)
        elif row.work in (Work.SYNC, Work.RUN_PROJECT):
            check_project(tool, request)
        elif row.work is not Work.SOLVE:
            check_environment(tool, request)
        elif row.clash and not sample.is_overdue:
            check_reason(tool, sample, row.clash)
        elif not sample.is_overdue:
            pytorch = check_solution(tool, sample, request)["pytorch"]
            if request.cuda:
                builds[tool.name] = f"pytorch {pytorch.version} {pytorch.build}"
        if request.listed:
            # Three such environments and their caches would take some 30 GB.
            tool.forget_everything()
        return sample


def _takes_part(row: Row, tool: Tool) -> bool:
    if row.work in (Work.INSTALL_WHEELS, Work.DRY_RUN) and not tool.has_command("pip", "install"):
        return False
    if row.work in (Work.SYNC, Work.RUN_PROJECT) and not tool.has_command("sync"):
        return False
    return tool.name in row.tools


def _prepare(row: Row, tool: Tool, request: Request) -> Command:
    if row.work not in KEEPS_PROJECT:
        tool.forget_project()
    match row.work:
        case Work.SOLVE:
            return tool.solve(request)
        case Work.CREATE:
            return tool.create(request)
        case Work.CREATE_FROM_FILE:
            return tool.create_from_file(request)
        case Work.CREATE_FROM_LIST:
            return tool.create_from_list(request)
        case Work.CREATE_FROM_LOCK:
            return tool.create_from_lock(request)
        case Work.INSTALL_SATISFIED:
            return tool.install(request)
        case Work.INSTALL_WHEELS:
            tool.create(request).output()
            return tool.install_wheels(request, row.target)
        case Work.RUN:
            return tool.run_true()
        case Work.DRY_RUN:
            return tool.resolve_wheels(request, row.target)
        case Work.SYNC:
            return tool.in_project(request, "sync")
        case Work.RUN_PROJECT:
            return tool.in_project(request, "run", "true")
        case Work.PACK | Work.REPACK | Work.PUSH:
            raise NotImplementedError
