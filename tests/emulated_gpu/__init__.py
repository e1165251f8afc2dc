"""An NVIDIA GPU in NumPy, so that the code which specrun runs only on a GPU is tested where there is none.

`threads` runs a kernel's PTX, of which `arithmetic` has the instructions that only compute. `driver` puts that behind
Triton and `torch.cuda`, in every Python that starts with `environment()`. Kernels are still assembled by the real
ptxas, and `test_recorded.py` compares the emulator's traces with those that an H200 wrote.

It shows that specrun's logic and its added PTX are right. It shows nothing of speed, of weak ordering in memory, or of
mixing devices: all tensors lie on the host. It has no matrix products and no tensor descriptors.
"""

import os
import tempfile
from pathlib import Path

# Its binaries carry their PTX, and must not get into the cache of a real GPU.
CACHE = Path(tempfile.gettempdir()) / f"specrun-emulated-gpu-{os.getuid()}"


def environment():
    here = Path(__file__).parent
    path = [here / "startup", here.parent, *filter(None, [os.environ.get("PYTHONPATH")])]
    return {
        "PYTHONPATH": os.pathsep.join(map(str, path)),
        "TRITON_CACHE_DIR": str(CACHE),
        "TORCHINDUCTOR_CACHE_DIR": str(CACHE / "inductor"),
        "TRITON_INTERPRET": "0",
        "EMULATED_GPU": "80",  # an A100, whose atomics of bfloat16 are loops,
    }
