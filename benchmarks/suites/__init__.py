"""One module for each page of docs/benchmarks.

`JOBS` lists its jobs and studies, and `PACKAGES` the distributions whose versions its tables state.
"""

import sys

from harness.jobs import ROOT

# The tests share their model spectra and their driver of the panel with the suites.
sys.path.append(str(ROOT / "tests"))
