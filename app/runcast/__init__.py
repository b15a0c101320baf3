"""Runcast: runtime predictions and capacity planning for data jobs."""

import os

# Our matrices are small and our parallelism is by process, so BLAS threads only add latency.
# This has to happen before NumPy is first imported.
for _variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(_variable, "1")
