import subprocess
import sys

import pytest

LOAD_MATCHER = """
import battleship.service.matcher.jobs.worker, battleship.service.matcher.matcher_service
from battleship.model.linker import compile_kernels
launch._disable_pandas_in_arrow()
compile_kernels()
"""


@pytest.mark.parametrize(
    ("code", "unexpected"),
    [
        ("", {"numpy", "prometheus_client", "pydantic"}),
        ("import battleship.service.api.selection_service", {"numba", "scipy.optimize"}),
        (LOAD_MATCHER, {"faiss", "pandas", "scipy.optimize", "scipy.stats", "sklearn"}),
    ],
    ids=["before the matcher starts", "selection", "matcher"],
)
def test_a_process_loads_no_library_that_it_does_not_need(code, unexpected):
    script = (
        f"import sys\nfrom battleship.service.server import launch\n{code}\nprint(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert unexpected.isdisjoint(loaded)
