"""A script that prints the architecture and the bytes of memory of each visible NVIDIA GPU."""

import ctypes
import os
import select
import signal

MAJOR, MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*
LONGEST_SECONDS, LINGERING_SECONDS = 60, 10

if __name__ == "__main__":
    signal.alarm(LONGEST_SECONDS)
    cuda, count, major, minor = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    if cuda.cuInit(0) == 0 and cuda.cuDeviceGetCount(ctypes.byref(count)) == 0:
        for device in range(count.value):
            memory = ctypes.c_size_t()
            cuda.cuDeviceGetAttribute(ctypes.byref(major), MAJOR, device)
            cuda.cuDeviceGetAttribute(ctypes.byref(minor), MINOR, device)
            cuda.cuDeviceTotalMem_v2(ctypes.byref(memory), device)
            print(f"sm_{major.value}{minor.value}", memory.value, flush=True)
        os.close(1)
        # A driver may shut the GPU down when its last client leaves, and the next would wait for it to start again.
        select.select([0], [], [], LINGERING_SECONDS)  # the caller's exit ends this too
