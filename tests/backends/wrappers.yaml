specrun: 1
description: What wrappers and kernels of libraries do. Each entry passes, except where its `variant` is `wrong`.
defaults:
  tensors: {x: {shape: [48]}}
  setup: |
    from triton.language.extra import libdevice

    @triton.jit
    def double_kernel(x, out, n):
        for start in range(tl.program_id(0) * 16, n, tl.num_programs(0) * 16):
            i = start + tl.arange(0, 16)
            tl.store(out + i, 2 * tl.load(x + i, mask=i < n), mask=i < n)

    def double(x, out=None, grid=(2,)):
        out = torch.empty_like(x) if out is None else out
        double_kernel[grid](x, out, len(x))
        return out
tests:
  - name: insists
    matrix:
      that:
        is_cuda: x.is_cuda and not x.is_cpu and x.get_device() == 0
        type: x.device.type == "cuda" and x.device.index == torch.cuda.current_device()
        device: isinstance(x.device, torch.device) and x.device == torch.device("cuda:0") == (x + 1).device
        name: str(x.device) == f"{x.device}" == "cuda:0" and x.device == device
        converted: torch.device(x.device).type == "cuda"
        available: torch.cuda.is_available() and not torch.cuda.is_current_stream_capturing()
        capability: torch.cuda.get_device_capability(x.device) >= (7, 0)
        vendor: torch.version.cuda and torch.version.hip is None
        target: triton.runtime.driver.active.get_current_target().backend == "cuda" and tl.target_info.is_cuda()
        active: x.device == triton.runtime.driver.active.get_active_torch_device()
        host: not x.cpu().is_cuda and x.cpu().device.type == "cpu" and x.cpu().cuda().is_cuda
    setup: |
      import triton.language.target_info

      def wrapper(x):
          assert {{ that }}
          return double(x)
    call: wrapper(x)
    expect: {result: 2 * x}

  - name: allocates
    matrix:
      how:
        like: torch.empty(48, device=x.device)
        text: torch.empty(48, device="cuda")
        number: torch.empty(48, device=x.device.index)
        type: x.new_empty(48, device=x.device.type)
        object: torch.empty(48, device=torch.device("cuda", 0))
        moved: torch.zeros(48).cuda()
        sent: torch.zeros(48, pin_memory=True).to("cuda:0", non_blocking=True)
        module: torch.nn.Linear(48, 1, bias=False).to("cuda").weight.detach()[0]
        in_setup: KEPT.clone()
        default: by_default()
    setup: |
      KEPT = torch.zeros(48, device="cuda")

      def by_default():
          with torch.device("cuda"):
              return torch.empty(48)
    call: double(x, {{ how }})
    expect: {result: 2 * x}

  - name: grid
    matrix:
      size:
        torch: (torch.cuda.get_device_properties(x.device).multi_processor_count,)
        triton: (triton.runtime.driver.active.utils.get_device_properties(x.device.index)["multiprocessor_count"],)
        function: 'lambda meta: (meta["x"].size(0) // 16 + meta["n"] % 2,)'
    call: "double(x, grid={{ size }})"
    expect: {result: 2 * x}

  - name: within
    matrix:
      context:
        device: torch.cuda.device(x.device)
        index: torch.cuda.device(x.device.index)
        device_of: torch.cuda.device_of(x)
        stream: torch.cuda.stream(torch.cuda.current_stream(x.device))
        side_stream: torch.cuda.stream(side())
        accelerator: torch.accelerator.device_index(torch.accelerator.current_device_index())
        module: torch.get_device_module(x.device).device(x.device)
        range: torch.cuda.nvtx.range("double")
    setup: |
      def side():
          stream = torch.cuda.Stream()
          torch.ones(1, device="cuda").record_stream(stream)
          stream.wait_event(torch.cuda.current_stream().record_event(torch.cuda.Event()))
          return stream

      def wrapper(x):
          with {{ context }}:
              out = double(x)
          torch.cuda.synchronize()
          return out
    call: wrapper(x)
    expect: {result: 2 * x}

  - name: backward
    matrix: {by: [specrun, call]}
    setup: |
      class Double(torch.autograd.Function):
          @staticmethod
          def forward(ctx, x):
              return double(x)

          @staticmethod
          def backward(ctx, dy):
              assert dy.is_cuda
              return double(dy.contiguous(), torch.empty(48, device="cuda"))

      def gradient(x):
          leaf = x.detach().requires_grad_()
          Double.apply(leaf).square().sum().backward()
          return leaf.grad
    tensors: {x: {shape: [48], grad: true}}
    call: "Double.apply(x){{ ' + 0 * gradient(x)' * (by == 'call') }}"
    expect: {result: 2 * x}

  - name: custom_op
    setup: |
      @torch.library.custom_op("wrappers::double", mutates_args=())
      def op(x: torch.Tensor) -> torch.Tensor:
          assert x.is_cuda
          return double(x, torch.empty(48, device=x.device))
    call: op(x)
    expect: {result: 2 * x}

  - name: dispatches
    description: One function is both the code and its reference, which must not take the kernel's path.
    matrix: {variant: {right: 2, wrong: 3}}
    setup: |
      def either(x):
          return double(x) if x.is_cuda else {{ variant }} * x
    call: either(x)
    expect: {result: either(x.cpu() if device.type == "cuda" else x)}

  - name: strays_in_what_it_allocates
    matrix: {variant: {right: 48, wrong: 47}}
    call: double(x, torch.empty({{ variant }}, device="cuda"))[:47]
    expect: {result: "2 * x[:47]"}

  - name: operator
    matrix:
      code, like:
        and: [v > 0 and v < 1, (x > 0) & (x < 1)]
        or: [v < -1 or v > 1 or i == 3, (x.abs() > 1) | (torch.arange(64) == 3)]
        not: [not v > 0, x <= 0]
        constants: [(ON and v > 0) or (not ON and 1 / 0), x > 0]
        scalar: [(tl.program_id(0) == 1 or tl.sum(i) > 0 and tl.program_id(0) == 0) and v > 0, x > 0]
        max: ["max(v, 0.5, -v)", x.abs().clamp_min(0.5)]
        min: ["min(i, 7)", torch.arange(64).clamp_max(7)]
      variant: {right: "", wrong: "1 - "}
    kernel: |
      @triton.jit
      def kernel(x, out, ON: tl.constexpr = True):
          i = tl.arange(0, 64)
          v = tl.load(x + i)
          tl.store(out + i, {{ variant }}({{ code }}).to(tl.float32))
    tensors: {x: {shape: [64]}, out: {shape: [64]}}
    expect: {out: "({{ like }}).float()"}

  - name: and_guards_no_load
    matrix: {variant: {right: 47, wrong: 48}}
    kernel: |
      @triton.jit
      def kernel(x, out, i):
          tl.store(out, (i < 0 and tl.load(x + i) > 0).to(tl.float32))
    tensors: {x: {shape: [48]}, out: {shape: [1]}}
    args: {i: "{{ variant }}"}
    expect: {out: 0}

  - name: imported
    matrix:
      module: [triton.language.extra.libdevice, triton.language.extra.cuda.libdevice]
      variant: {right: tanh, wrong: atan}
    kernel: |
      from {{ module }} import {{ variant }} as function

      @triton.jit
      def kernel(x, out):
          tl.store(out + tl.arange(0, 64), function(tl.load(x + tl.arange(0, 64))))
    tensors: {x: {shape: [64]}, out: {shape: [64]}}
    expect: {out: x.tanh()}
