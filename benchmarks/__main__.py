"""`python -m benchmarks [NAME ...]`: the named benchmarks, or all but the soak, which takes hours."""

import pkgutil
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import benchmarks
from benchmarks.support import run

modules = pkgutil.iter_modules(benchmarks.__path__)
known = [module.name for module in modules if not module.ispkg and module.name not in ("__main__", "support")]

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"No benchmark is called {', '.join(sorted(unknown))}. Choose from {', '.join(known)}.")
    for name in sys.argv[1:] or [each for each in known if each != "soak"]:
        # A process each: what one leaves on the heap would count in the next one's memory, and slow its peer.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            process.submit(run, name).result()
