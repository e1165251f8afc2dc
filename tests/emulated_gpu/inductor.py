"""Makes Inductor generate Triton kernels for tensors on the host, and compile them for the emulated GPU."""

from types import SimpleNamespace

from emulated_gpu import driver


def install():
    from torch._inductor import config
    from torch._inductor.runtime import hints, triton_helpers, triton_heuristics
    from torch._inductor.runtime.benchmarking import Benchmarker

    config.cpu_backend, config.compile_threads, config.use_static_triton_launcher = "triton", 1, False
    gpu = hints.DeviceProperties("cuda", 0, driver.MULTIPROCESSORS, driver.CAPABILITY, 8, 2**16, 2048, 1024, 32)
    hints.DeviceProperties.create = lambda device: gpu
    triton_helpers.set_driver_to_gpu = lambda: None
    Benchmarker.benchmark = lambda self, fn, **_: driver._benchmark(fn, [0.5])[0]
    only_device = SimpleNamespace(
        **dict.fromkeys(("exchange_device", "maybe_exchange_device", "get_raw_stream"), lambda device: 0),
        current_device=lambda: 0,
    )
    triton_heuristics.CachingAutotuner.get_device_interface = lambda tuner: only_device
