import subprocess
import sys


def test_a_process_imports_no_large_service_before_it_knows_its_roles():
    program = "import sys, headrace.server.process; print(*sys.modules)"

    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()

    assert "headrace.server.node" in loaded
    assert {"data_plane", "gateway", "metadata_quorum", "operations", "aiohttp"}.isdisjoint(loaded)
