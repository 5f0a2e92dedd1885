"""The variables that a child is given. They are listed by name, so no secret gets in by chance."""

import os
import site

_TOOLS = """
    PATH LANG LC_ALL LC_CTYPE TZ USER LOGNAME
    PYTHONHOME PYTHONPATH PYTHONNOUSERSITE
    CC CXX CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH LIBRARY_PATH LD_LIBRARY_PATH
    CUDA_HOME CUDA_PATH CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER CUDA_MODULE_LOADING NVCC_CCBIN
    TORCH_CUDA_ARCH_LIST PYTORCH_ALLOC_CONF PYTORCH_CUDA_ALLOC_CONF
    TRITON_INTERPRET TRITON_LIBCUDA_PATH TRITON_PTXAS_PATH
    OMP_NUM_THREADS OMP_WAIT_POLICY MKL_NUM_THREADS OPENBLAS_NUM_THREADS
    AGENT_CACHE AGENT_ISOLATION
"""

# The user's own in a trusted child. In any other, these places in its scratch folder.
_FOLDERS = {
    "HOME": "",
    "TMPDIR": "",
    "XDG_CACHE_HOME": "/.cache",
    "CUDA_CACHE_PATH": "/.cache/cuda",
    "TORCH_EXTENSIONS_DIR": "/.cache/extensions",
    "TORCHINDUCTOR_CACHE_DIR": "/.cache/inductor",
    "TRITON_HOME": "",
    "TRITON_CACHE_DIR": "/.cache/triton",
}


def allowed() -> dict[str, str]:
    """The part of this process's environment that may be passed on."""
    env = {name: os.environ[name] for name in [*_TOOLS.split(), *_FOLDERS] if name in os.environ}
    # These two must keep their meaning under another working folder and another HOME.
    env["PYTHONUSERBASE"] = site.getuserbase()
    if paths := env.get("PYTHONPATH"):
        env["PYTHONPATH"] = ":".join(map(os.path.realpath, paths.split(":")))
    return env


def private(scratch: str) -> dict[str, str]:
    """Variables that keep every cache and temporary file in `scratch`."""
    folders = {name: scratch + place for name, place in _FOLDERS.items()}
    # Inductor's pool of compilers wants shared semaphores and a process for each core.
    return folders | {"TORCHINDUCTOR_COMPILE_THREADS": "1"}
