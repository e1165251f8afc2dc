"""Copies between torch and JAX. They go bit for bit through the host, so no stream or alignment can matter."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch

from specrun.backends.protocol import Launches
from specrun.model.target import Mode
from specrun.tensors.convert import bits_of, name_of


def jax_dtype(dtype: torch.dtype) -> Any:
    return jnp.dtype(name_of(dtype))


def to_jax(tensor: torch.Tensor, launches: Launches) -> Any:
    """Where nothing is run, an array's form is enough."""
    if launches.compile_only:
        return jax.ShapeDtypeStruct(tuple(tensor.shape), jax_dtype(tensor.dtype))
    bits = tensor.detach() if tensor.is_complex() else bits_of(tensor.detach())
    values = bits.cpu().numpy().view(jax_dtype(tensor.dtype))
    return jax.device_put(values.copy(), jax.devices("gpu" if _has_gpu(launches) else "cpu")[0])


def to_torch(array: Any, launches: Launches) -> torch.Tensor:
    if not isinstance(dtype := getattr(torch, array.dtype.name, None), torch.dtype):
        raise TypeError(f"torch has no dtype {array.dtype}, so the call must return another")
    if launches.compile_only:
        return torch.zeros(array.shape, dtype=dtype)
    values = np.array(array, order="C")
    bits = torch.from_numpy(values if dtype.is_complex else values.view(f"i{dtype.itemsize}"))
    return (bits.cuda() if _has_gpu(launches) else bits).view(dtype)


def _has_gpu(launches: Launches) -> bool:
    return launches.target.mode is Mode.GPU
