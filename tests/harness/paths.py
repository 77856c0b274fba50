"""Where the tests find the product, and the MPI builds that are not the distribution's."""

import os
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
PROGRAMS = SOURCE / "tests" / "programs"
BUILD = Path(os.environ.get("MPIRR_BUILD", SOURCE / "build")).resolve()
MPIRR = BUILD / "bin" / "mpirr"

# One conda environment per MPI, as scripts/setup-conda-mpis makes them.
CONDA_MPIS = Path(os.environ.get("MPIRR_CONDA_MPIS", "/opt/mpi"))
