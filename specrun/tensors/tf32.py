"""Tells torch's own products in TF32. By default cuDNN rounds the operands of a float32 convolution to it."""

from typing import Any

import torch

_C: Any = torch._C
_SETTINGS = {
    **dict.fromkeys(("mm", "addmm", "bmm", "baddbmm", "addbmm", "_addmm_activation"), "matmul"),
    **dict.fromkeys(("convolution", "convolution_backward"), "conv"),
}


def is_in_tf32(operation: str, args: Any) -> bool:
    """For one of torch's operations, as it is about to be made."""
    setting = _SETTINGS.get(operation)
    if setting is None or not args[0].is_cuda or args[0].dtype != torch.float32:
        return False
    return bool(_C._get_fp32_precision_getter("cuda", setting) == "tf32")
