"""python -m benchmarks.memory: the command's time and peak memory as a CSV grows tenfold. Linux only."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.race import as_columns, linear_data

# The child reports its own high-water mark: the one in its resource usage starts from its parent's.
_REPORTING = (
    "import atexit, sys, truefit.cli\n"
    "atexit.register(lambda: print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]))\n"
    "truefit.cli.main()"
)
JOBS = {
    "fit": ["fit", "data.csv", "y ~ .", "--save", "model.json"],
    "fit --vcov HC3": ["fit", "data.csv", "y ~ .", "--vcov", "HC3"],
    "fit --penalty lasso": ["fit", "data.csv", "y ~ .", "--penalty", "lasso"],
    "predict": ["predict", "model.json", "data.csv", "-o", "out.csv"],
}

if __name__ == "__main__":
    levels = np.array(["north", "south", "west"])[np.arange(900_000) % 3]
    frame = pl.DataFrame(as_columns(*linear_data(900_000, 10)) | {"g": levels})
    print("| Command | File, GB | Seconds | Peak MB |\n|---|--:|--:|--:|")
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            with open(path := Path(folder, "data.csv"), "wb") as file:
                for copy in range(copies):
                    frame.write_csv(file, include_header=copy == 0)
            for job, arguments in JOBS.items():
                for _ in range(2 if copies == 1 else 1):  # the first run may compile
                    start = time.perf_counter()
                    done = subprocess.run(
                        [sys.executable, "-c", _REPORTING, *arguments],
                        cwd=folder,
                        capture_output=True,
                        check=True,
                    )
                seconds, peak = time.perf_counter() - start, int(done.stdout.split()[-1]) * 1024 / 1e6
                print(f"| {job} | {path.stat().st_size / 1e9:.1f} | {seconds:.1f} | {peak:.0f} |", flush=True)
