"""The kernels on a machine unlike this one.

Numba and Triton read their settings when they are imported, so these checks need a new process.
They share one, because importing torch and transformers takes longer than any of them.
"""

import gc
import importlib.util
import os
import pkgutil
import subprocess
import sys
from itertools import product

import pytest


def import_and_run_kernels_without_a_cache():
    import numpy as np
    from numba.core.caching import CacheImpl

    CacheImpl._locator_classes = []
    import hf_synlm

    folders = ("grammar", "trees", "kernels", "search", "models")
    for module in pkgutil.walk_packages(hf_synlm.__path__, "hf_synlm."):
        if module.name.split(".")[1] in folders and "triton" not in module.name:
            importlib.import_module(module.name)
    assert hf_synlm.kernels.exponentials.sigmoid(np.float32(0)) == 0.5


def multiply_tiles_without_avx512():
    import test_recurrence

    test_recurrence.test_tiles_are_exact_on_whole_numbers()


def interpret_tritons_cells():
    """The interpreter takes milliseconds for each row, so these layers have few."""
    import numpy as np
    import torch
    from test_recurrence import assert_layer_equals, with_stack_levels

    from hf_synlm.kernels.recurrence import layer, triton_cells
    from hf_synlm.kernels.recurrence.levels import Levels

    def sequences(device):
        """Each of two members has sequences of lengths 4, 2 and 1."""
        return np.tile([-1, -1, -1, 0, 1, 3, 5], (2, 1)), Levels([3, 2, 1, 1])

    def stacks(device):
        """From none to three rows continue a state. Each member leaves some slots empty."""
        beneath = [[-1, 0, 1, 0, -1, 3, 0, 4], [-1, -1, 1, 2, 2, 4, 3, 5]]
        return with_stack_levels(beneath, device)

    layer.cells_for = lambda *arguments: triton_cells
    for cell, shape in product([torch.nn.LSTMCell, torch.nn.RNNCell], [sequences, stacks]):
        for scale in (1, 200):  # the second saturates the gates
            assert_layer_equals(cell(5, 7), shape, "cpu", scale)


def test_kernels_are_right_without_a_cache_without_avx512_and_in_tritons_interpreter():
    import torch

    checks = [import_and_run_kernels_without_a_cache]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TRITON_INTERPRET": "1"}
    if torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        environment |= {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
        checks.append(multiply_tiles_without_avx512)
    if importlib.util.find_spec("triton"):
        checks.append(interpret_tritons_cells)
    names = [check.__name__ for check in checks]
    subprocess.run([sys.executable, __file__, *names], env=environment, check=True)
    if len(checks) < 3:
        pytest.skip(f"the other checks need AVX2 or Triton, so only these ran: {names}")


if __name__ == "__main__":
    gc.disable()  # collections would only slow the imports
    for name in sys.argv[1:]:
        globals()[name]()
