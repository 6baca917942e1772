"""The processor time and the peak memory of one flightrt command, start-up included.

A child's peak starts from its parent's, and pytest's is large. So this file runs as a small parent in between.
"""

import json
import resource
import subprocess
import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class Run:
    status: int
    output: str
    cpu_s: float
    peak_mib: int


def measured(folder, *arguments):
    line = [sys.executable, "-P", __file__, *map(str, arguments)]
    return Run(*json.loads(subprocess.run(line, cwd=folder, stdout=subprocess.PIPE, check=True).stdout))


if __name__ == "__main__":
    command = [sys.executable, "-m", "flightrt", *sys.argv[1:]]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak_mib = usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    print(json.dumps([done.returncode, done.stdout, usage.ru_utime + usage.ru_stime, peak_mib]))
