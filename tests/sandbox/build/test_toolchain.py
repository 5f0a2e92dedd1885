import subprocess
import sys

import pytest

from sandbox.build import toolchain
from sandbox.errors import MachineError


def test_a_wrapper_script_leads_to_the_real_toolkit(nvcc, tmp_path, monkeypatch):
    wrapper = tmp_path / "bin/nvcc"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nexec "{nvcc.compiler.path}" "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    assert toolchain.find_cuda() == nvcc


def test_a_toolkit_for_another_cuda_is_named_with_the_remedy(nvcc, tmp_path, monkeypatch):
    old = tmp_path / "nvcc"
    old.write_text("#!/bin/sh\necho 'release 9.2, V9.2.1'\n")
    old.chmod(0o755)
    monkeypatch.setattr(toolchain, "_nvcc_candidates", lambda: [old])
    with pytest.raises(MachineError, match=r"is 9\.2\.1.*fuseloop\[cuda\]"):
        toolchain.find_cuda()


def test_ninja_is_found_beside_python(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert toolchain.find_ninja().is_file()


def test_finding_compilers_does_not_import_torch():
    program = (
        "import sys; from sandbox.build import builder, toolchain;"
        "toolchain.find_host(); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
