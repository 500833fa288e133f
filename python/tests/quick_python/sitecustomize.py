"""Python runs this as it starts, in each process that a test starts.

Up to a third of the CPU time of a short job with PyTorch would go into searching the libraries'
objects for garbage, during the imports and again at the exit.
"""

import atexit
import gc
import sys

gc.set_threshold(100_000)
# PyTorch would load this compiler for GPUs, which reports leaks after an exit without collections.
sys.modules["triton"] = None


@atexit.register  # The first to be registered runs last.
def _skip_last_collections():
    global _program
    if "torch" in sys.modules:
        _program = sys.modules["__main__"]  # Python finalizes the globals of modules that survive.
        gc.freeze()
