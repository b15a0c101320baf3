"""`python -m benchmarks [NAME ...]`: the named benchmarks, or all."""

import pkgutil
import sys
from importlib import import_module

import benchmarks
from benchmarks.support import NoData

modules = pkgutil.iter_modules(benchmarks.__path__)
known = [module.name for module in modules if not module.ispkg and module.name not in ("__main__", "support")]

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"No benchmark is called {', '.join(sorted(unknown))}. Choose from {', '.join(known)}.")
    for name in sys.argv[1:] or known:
        print(f"\n## {name}", flush=True)
        try:
            import_module(f"benchmarks.{name}").main()
        except NoData as missing:
            print(f"\nSkipped. {missing}")
