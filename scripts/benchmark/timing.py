"""Times one command of a row, and checks that it downloaded what the row says."""

import os

from errors import BenchmarkError
from process import Command, Sample
from rows import IMAGE_WORK, Row, Work
from server import Server


def time_command(server: Server, row: Row, name: str, command: Command, deadline: float | None = None) -> Sample:
    # Otherwise this run would pay for writing out the last one's files.
    os.sync()
    # Sampling memory would disturb a command that takes milliseconds.
    whole_tree = row.work in IMAGE_WORK or (row.wheels is not None and row.work not in (Work.SYNC, Work.RUN_PROJECT))
    with server.timed(row.link) as watch:
        sample = command.measure(whole_tree=whole_tree, deadline=deadline, must_fail=bool(row.clash))
    if row.channel.has_shards and not row.cold and watch.shards:
        raise BenchmarkError(f"{name} downloaded {len(watch.shards)} shards in the row `{row.title}`")
    creates = row.work in (Work.CREATE, Work.CREATE_FROM_FILE, Work.CREATE_FROM_LIST)
    if bool(watch.packages) != (row.cold and creates):
        raise BenchmarkError(f"{name} downloaded {len(watch.packages)} packages in the row `{row.title}`")
    if bool(watch.wheels) != (row.cold and row.wheels is not None):
        raise BenchmarkError(f"{name} downloaded {len(watch.wheels)} wheels in the row `{row.title}`")
    return sample
