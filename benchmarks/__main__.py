"""python -m benchmarks [SUITE ...]: prints a Markdown table. With no suite, it runs those that have a bar."""

import sys
import warnings

from benchmarks import bars, interfaces
from benchmarks.race import HEADER, run

suites = {suite.__name__: suite for suite in (*bars.SUITES, *interfaces.SUITES)}
chosen = sys.argv[1:] or [suite.__name__ for suite in bars.SUITES]
if unknown := set(chosen) - suites.keys():
    sys.exit(f"Unknown suite {', '.join(unknown)}. Choose from {', '.join(suites)}.")
warnings.simplefilter("ignore")
print(HEADER)
for name in chosen:
    for race in suites[name]():
        print(run(race), flush=True)
