"""The cache of compiled kernels follows all their sources."""

import shutil

import numba
import numpy as np
import pytest

from companion._linalg.vectors import dot
from tests.montecarlo.support import ROOT, run_script

CALLEE = "from companion._jit import kernel\nfrom companion.first.constants import K\n"
CALLEE += "@kernel()\ndef callee():\n    return K + {}\n"
CALLER = "from companion._jit import kernel\nfrom companion.first.callee import callee\n"
CALLER += "@kernel()\ndef caller():\n    return callee()\n"
SCRIPT = "from companion.second.caller import caller\nprint(caller(), len(caller.stats.cache_hits))"


def test_an_edited_callee_or_constant_is_compiled_again_and_other_edits_keep_the_cache(tmp_path):
    package = tmp_path / "companion"
    package.mkdir()
    for file in (ROOT / "companion").glob("_*.py"):
        shutil.copy(file, package)

    def result_and_hits(**files):
        for name, text in files.items():
            file = package / f"{name.replace('__', '/')}.py"
            file.parent.mkdir(exist_ok=True)
            file.write_text(text, encoding="utf-8")
        places = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": "", "PYTHONDONTWRITEBYTECODE": "1"}
        return run_script(tmp_path, SCRIPT, **places).split()

    assert result_and_hits(
        first__constants="K = 10", first__callee=CALLEE.format(1), second__caller=CALLER
    ) == ["11", "0"]
    assert result_and_hits(plots__style="COLOUR = 'red'") == ["11", "1"]
    assert result_and_hits(first__callee=CALLEE.format(2)) == ["12", "0"]
    assert result_and_hits(first__constants="K = 20") == ["22", "0"]


def test_an_inner_kernel_serves_kernels_and_refuses_python_even_once_it_is_compiled():
    vector = np.arange(3.0)
    assert numba.njit(lambda vector: dot(vector, vector, 3))(vector) == 5
    with pytest.raises(TypeError, match="dot can be called only from a kernel"):
        dot(vector, vector, 3)
