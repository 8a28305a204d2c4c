"""Usage: launcher.py FD COMMAND...; writes the command's seconds, CPU seconds, peak KiB and exit status to FD.

Linux starts a child's peak RSS at its parent's. This bare interpreter, not the benchmark, is therefore the
parent, and must import next to nothing: its own 9 MB or so is the lowest peak that can be reported.
"""

import os
import sys
import time


def main() -> None:
    report, command = int(sys.argv[1]), sys.argv[2:]
    os.set_inheritable(report, False)
    environment = dict(os.environ)
    start = time.perf_counter()
    pid = os.posix_spawn(command[0], command, environment)
    _, status, usage = os.wait4(pid, 0)
    seconds = time.perf_counter() - start
    # This includes every descendant that was waited for.
    cpu_seconds = usage.ru_utime + usage.ru_stime
    os.write(report, f"{seconds} {cpu_seconds} {usage.ru_maxrss} {os.waitstatus_to_exitcode(status)}".encode())


if __name__ == "__main__":
    main()
