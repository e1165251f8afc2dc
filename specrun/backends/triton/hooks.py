"""Every change that specrun makes to Triton, and to torch for Triton's sake. Look here first when a new Triton breaks.

A row gives its targets, its reason and its handlers, outermost first. Where two rows share a target, the earlier row
is the outer one. A handler is named by its module in this package. `backends/wrapping.py` puts the rows in place, and
a target that is missing is an error of the run.
"""

from enum import Flag, auto
from functools import partial

from specrun.backends.wrapping import Handler, Hook, How, Table
from specrun.model.target import Mode


class When(Flag):
    CASE = auto()  # a spec's case, a call of `specrun.check`, or an interpreted replay of an audited launch
    INTERPRETER = auto()  # a case that is interpreted
    COMPILER = auto()  # a case that is compiled, with a GPU or without
    GPU = auto()  # a case that runs on a GPU
    NO_GPU = auto()  # a case that is interpreted, or only compiled
    OFFLINE = auto()  # a case that is only compiled
    SWAP = auto()  # `specrun score` runs other text for a kernel
    WIDE = auto()  # a run has its rounding taken out
    SUITE = auto()  # a test suite runs under `--spec-audit` or `--spec-record`
    FENCE = auto()  # under the audit, a program makes a launch of its own in the interpreter
    GPU_FENCE = auto()  # or on a GPU, and that launch has not passed on copies
    REPLAY = auto()  # the audit repeats a launch in the interpreter
    DRY = auto()  # `specrun repro` follows a case that it cannot run
    JAX = auto()  # JAX lowers a program
    SERVER = auto()  # a fork server was told Triton's fingerprint


CASE, INTERPRETER, COMPILER, GPU, NO_GPU, OFFLINE, SWAP, WIDE, SUITE, FENCE, GPU_FENCE, REPLAY, DRY, JAX, SERVER = When
CONDITIONS = {
    Mode.INTERPRETER: CASE | INTERPRETER | NO_GPU,
    Mode.COMPILE: CASE | COMPILER | NO_GPU | OFFLINE,
    Mode.GPU: CASE | COMPILER | GPU,
}
around, instead, added, each = (partial(Handler, how) for how in How)

_JIT = "triton.runtime.jit:JITFunction"
_TUNER = "triton.runtime.autotuner:Autotuner"
_BINARY = "triton.compiler.compiler:CompiledKernel"
_SOURCE = "triton.compiler.compiler:ASTSource"
_GENERATOR = "triton.compiler.code_generator:CodeGenerator"
_INTERPRETER = "triton.runtime.interpreter:"
_INTERPRETED = "triton.runtime.interpreter:InterpretedFunction"
_EXECUTOR = "triton.runtime.interpreter:GridExecutor"
_BUILDER = "triton.runtime.interpreter:InterpreterBuilder"
_LANGUAGE = "triton.language: triton.language.core:"
_TENSOR = "triton.language.core:tensor"
_SEMANTIC = "triton.language.semantic:TritonSemantic"
_INDUCTOR = "torch._inductor.runtime.triton_heuristics:CachingAutotuner"


def _hook(owners: str, names: str, why: str, *handlers: Handler, needs: str = "") -> Hook:
    return Hook(tuple(owners.split()), tuple(names.split()), why, handlers, needs)


def _in_any_launch(handler: str) -> tuple[Handler, ...]:
    """That is interpreted: a case's, and an audited program's own."""
    return around(INTERPRETER, handler), around(FENCE, handler)


# fmt: off
HOOKS = (
    # Launches
    _hook(_JIT, "run", "to see each launch and its binary, or to interpret a kernel that was made for the compiler",
          around(SUITE, "intercepting.run"), around(INTERPRETER, "interpreter.run_uncompiled"),
          around(COMPILER, "compiling.run"), around(COMPILER | WIDE, "widening.run")),
    _hook(_INTERPRETED, "run", "to see each interpreted launch, and to watch its accesses",
          around(SUITE, "intercepting.run"), around(INTERPRETER, "interpreter.run")),
    _hook(_BINARY, "__getitem__", "to see a launch through the handle that `warmup` gave",
          around(SUITE, "intercepting.handle"), around(OFFLINE, "compiling.handle")),
    _hook(_BINARY, "run", "to see a launch through a handle, and to launch the traced binary of a kernel",
          around(COMPILER, "compiling.launcher"), around(COMPILER, "trace.compiled.launcher"),
          around(GPU_FENCE, "fence.launcher")),
    _hook("triton.runtime.autotuner:Heuristics", "run", "to see a launch as the test wrote it",
          around(SUITE, "intercepting.run")),
    _hook("triton.runtime.jit:KernelInterface", "__getitem__", "to launch nothing",
          instead(DRY, "intercepting.launch_nothing")),

    # Autotuning
    _hook(_TUNER, "run", "to see a launch as the test wrote it, to tune afresh, and to pin one config",
          around(SUITE, "intercepting.run"), around(CASE, "autotune.run")),
    _hook(_TUNER, "prune_configs", "to label the configs",
          around(JAX, "autotune.prune_for_jax"), around(CASE, "autotune.prune")),
    _hook(_TUNER, "_bench", "to list each config, and to run it untimed",
          around(CASE, "autotune.bench")),

    # Compiling
    _hook(_JIT, "_do_compile", "to stop after the front end, to compile on other cores, and never twice at once",
          around(COMPILER, "compiling.do_compile")),
    _hook(_GENERATOR, "visit", "to give a compile error its file",
          around(COMPILER, "compiling.visit")),
    _hook(_SOURCE, "hash", "to key a binary by plain globals, users' builtins, knobs, swapped text and widening too",
          around(COMPILER | WIDE, "widening.source_hash"),
          around(COMPILER | SWAP, "swap.swapping.source_hash"), around(COMPILER, "cache_key.source_hash")),
    _hook("triton.compiler.compiler:", "get_cache_key", "to keep an overridden binary apart from the kernel's own",
          around(COMPILER, "cache_key.binary_key")),
    _hook("triton.runtime.cache:FileCacheManager", "get_group", "to compile anew what lies truncated in the cache",
          around(COMPILER, "cache_files.whole_group")),
    _hook("triton.runtime.cache:FileCacheManager", "put", "to write a file with fewer calls to the system",
          instead(COMPILER, "cache_files.put")),
    _hook("triton.runtime.cache:", "triton_key", "to hash Triton's installation once in a run",
          around(SERVER, "startup.adopted_fingerprint")),
    _hook(_BINARY, "_init_handles", "to unload each case's binaries, which Triton 3.6 never does",
          around(GPU, "unloading.load")),
    _hook("inspect:", "getsourcelines", "to cut out a kernel's text once, though every case defines it afresh",
          around(CASE, "sources.source_lines")),
    _hook("triton.runtime.jit:", "exec", "to compile the function that binds a kernel's arguments once",
          added(CASE, "sources.exec_cached")),

    # The interpreter's arguments
    _hook(_EXECUTOR, "__call__", "to interpret a kernel that has `*args`, and to take any object that has `data_ptr`",
          *_in_any_launch("arguments.execute")),
    _hook(_EXECUTOR, "_init_args_hst", "to learn where the tensors lie, and to bring such an object to the host",
          around(FENCE, "fence.begin_run"), *_in_any_launch("arguments.to_host")),
    _hook(_EXECUTOR, "_restore_args_dev", "to give it its results",
          *_in_any_launch("arguments.from_host")),

    # The interpreter's accesses to memory
    _hook(_BUILDER, "create_masked_load", "to check and record the addresses of a load",
          around(INTERPRETER, "trace.interpreted.load"), around(INTERPRETER, "addresses.load"),
          around(FENCE, "fence.load")),
    _hook(_BUILDER, "create_masked_store", "to check and record the addresses of a store",
          around(INTERPRETER, "trace.interpreted.store"), around(INTERPRETER, "addresses.store"),
          around(FENCE, "fence.store")),
    _hook(_BUILDER, "create_atomic_rmw", "to check and record the addresses of an atomic, and to add in bfloat16",
          around(INTERPRETER, "trace.interpreted.update"), around(INTERPRETER, "addresses.update"),
          around(INTERPRETER, "narrow.noting.atomic"), around(INTERPRETER, "narrow.memory.atomic"),
          around(FENCE, "fence.update")),
    _hook(_BUILDER, "create_atomic_cas", "to check and record the addresses of a compare-and-swap",
          around(INTERPRETER, "trace.interpreted.swap"), around(INTERPRETER, "addresses.swap"),
          around(FENCE, "fence.swap")),
    _hook(_BUILDER, "create_atomic_load create_atomic_store", "to record as atomic what is made of plain accesses",
          around(INTERPRETER, "trace.interpreted.as_atomic"), needs="triton.language:atomic_load"),
    _hook(_BUILDER, "create_atomic_poll", "to record a poll as atomic",
          around(INTERPRETER, "trace.interpreted.as_atomic"), needs="triton.language:atomic_poll"),
    _hook(_BUILDER, "create_barrier", "to record a barrier",
          around(INTERPRETER, "trace.interpreted.barrier")),
    _hook(_INTERPRETER, "_implicit_cvt", "to note which tensor a pointer belongs to",
          *_in_any_launch("bounds.own_argument")),
    _hook(_BUILDER, "create_addptr create_splat create_broadcast create_expand_dims create_bitcast",
          "to pass that on to the pointers that are computed from it",
          *_in_any_launch("bounds.pass_on")),
    _hook(f"{_INTERPRETER}TensorDescHandle", "materialize_pointers", "to know the tensor behind a descriptor",
          *_in_any_launch("bounds.pass_on_from_base")),
    _hook(f"{_INTERPRETER}BlockPointerHandle", "materialize_pointers", "to know the tensor behind a block pointer",
          *_in_any_launch("bounds.pass_on_from_base"), needs=f"{_INTERPRETER}BlockPointerHandle"),
    _hook(_BUILDER, "create_ptr_to_int", "to know that an offset may be the difference of two addresses",
          *_in_any_launch("bounds.take_address")),
    _hook(_BUILDER, "create_int_to_ptr", "to find the tensor that an integer points to",
          around(REPLAY, "replaying.refuse_forging"), *_in_any_launch("bounds.own_integers")),
    _hook(_BUILDER, "create_bitcast", "to keep a replay from a table of pointers, and to note floats made of bits",
          around(REPLAY, "replaying.refuse_table"), around(INTERPRETER, "narrow.noting.bitcast")),

    # The interpreter's arithmetic
    _hook(_BUILDER, "binary_op", "to note roundings, to compute in bfloat16, and to type a comparison as a mask",
          around(INTERPRETER, "narrow.noting.binary"),
          around(INTERPRETER, "narrow.arithmetic.binary"), around(INTERPRETER, "interpreter_limits.boolean_result")),
    _hook(_BUILDER, "unary_op", "to compute in bfloat16",
          around(INTERPRETER, "narrow.arithmetic.unary")),
    _hook(_BUILDER, "create_fma", "to round a fused multiply-add once, and to note that",
          around(INTERPRETER, "narrow.noting.fma"),
          around(INTERPRETER, "interpreter_limits.fused"), around(INTERPRETER, "narrow.arithmetic.fma")),
    _hook(_BUILDER, "create_clampf", "to clamp NaN and bfloat16 as a GPU does",
          around(INTERPRETER, "interpreter_limits.clamp"), around(INTERPRETER, "narrow.arithmetic.clamp")),
    _hook(_BUILDER, "create_minnumf", "to drop a NaN, as a GPU does",
          instead(INTERPRETER, "interpreter_limits.minimum")),
    _hook(_BUILDER, "create_maxnumf", "to drop a NaN, as a GPU does",
          instead(INTERPRETER, "interpreter_limits.maximum")),
    _hook(_BUILDER, "cast_impl create_fp_to_fp", "to round casts as a GPU does, and to note them",
          around(INTERPRETER, "narrow.noting.cast"), around(INTERPRETER, "narrow.casts.cast")),
    _hook(_BUILDER, "get_bf16", "to make a bfloat16 constant as the compiler does",
          added(INTERPRETER, "narrow.casts.constant")),
    _hook(f"{_INTERPRETER}ReduceOps {_INTERPRETER}ScanOps", "apply_impl", "to reduce and scan in bfloat16",
          around(INTERPRETER, "narrow.reductions.over_an_axis")),
    _hook(_BUILDER, "create_dot", "to multiply matrices of TF32, bfloat16 and float8",
          around(INTERPRETER, "narrow.dots.dot")),
    _hook(_INTERPRETER, "_mxfp_value_handle_to_float32", "to keep the range of bfloat16 in `dot_scaled`",
          around(INTERPRETER, "narrow.dots.scaled_operand"), needs=f"{_INTERPRETER}_mxfp_value_handle_to_float32"),
    _hook(_BUILDER, "create_descriptor_load", "to pad bfloat16 with NaN",
          around(INTERPRETER, "narrow.memory.descriptor_load")),
    _hook(_BUILDER, "create_tensor_pointer_load", "to pad bfloat16 with NaN",
          around(INTERPRETER, "narrow.memory.block_pointer_load"), needs=f"{_BUILDER}.create_tensor_pointer_load"),
    _hook(_BUILDER, "create_print", "to print bfloat16 and float8 as numbers",
          around(INTERPRETER, "narrow.arithmetic.device_print")),
    _hook(_BUILDER, "set_grid_idx", "to skip a bfloat16 or float8 case that would not finish in time",
          around(INTERPRETER, "narrow.pace.begin_program")),

    # What the interpreter cannot do
    _hook(_BUILDER, "create_add", "to skip a sum of booleans that should wrap around",
          around(INTERPRETER, "interpreter_limits.add")),
    _hook(_BUILDER, "create_umulhi", "to skip `umulhi` of negative numbers",
          around(INTERPRETER, "interpreter_limits.high_half")),
    _hook(_BUILDER, "create_inline_asm", "to skip inline assembly",
          instead(INTERPRETER, "interpreter_limits.inline_assembly")),
    _hook(_BUILDER, "create_extern_elementwise", "to compute libdevice's common functions, and to skip any other",
          instead(INTERPRETER, "libdevice.external_function")),
    _hook(_SEMANTIC, "_str_to_dot_input_precision", "to skip a dot of a precision that the interpreter lacks",
          around(INTERPRETER, "interpreter_limits.dot_precision")),
    _hook(_SEMANTIC, "device_assert", "to skip a kernel whose assert would fire on a GPU",
          instead(INTERPRETER, "interpreter_limits.device_assert")),

    # The interpreter's language
    _hook(_TENSOR, "__bool__", "to skip a false `assert` of a block, and to read bfloat16",
          around(INTERPRETER, "interpreter_limits.truth"), added(INTERPRETER, "narrow.arithmetic.truth")),
    _hook(_TENSOR, "__repr__", "to show bfloat16 and float8 as numbers",
          instead(INTERPRETER, "narrow.arithmetic.as_repr")),
    _hook(_TENSOR, "__str__", "to show bfloat16 and float8 as numbers",
          instead(INTERPRETER, "narrow.arithmetic.as_str")),
    _hook(_TENSOR, "__index__", "to let `range(n)` work with NumPy 2.4",
          added(INTERPRETER, "scalars.as_index")),
    _hook(_INTERPRETER, "_patch_lang_tensor", "to let `range(n)` work in a test's own launches",
          around(SUITE, "intercepting.index_scalars")),
    _hook(_INTERPRETER, "_implicit_cvt", "to let a test's own launch pass a bool",
          around(SUITE, "intercepting.convert_argument")),
    _hook("triton.language.core:condition", "__bool__", "to end a `while tl.condition(...)`",
          added(INTERPRETER, "scalars.condition_holds")),
    _hook(_LANGUAGE, "range", "to type a loop's index as the compiler does",
          instead(INTERPRETER, "scalars.loop")),
    _hook(_INTERPRETER, "specrun_range", "to type the index of Python's `range`, which kernels find in its globals",
          added(INTERPRETER, "scalars.loop")),
    _hook(_INTERPRETER, "specrun_operators", "to apply `and`, `or`, `not`, `min` and `max` to each element",
          added(INTERPRETER, "operators.OPERATORS")),
    _hook(_LANGUAGE, "multiple_of", "to hold a kernel to its promise",
          around(INTERPRETER, "promises.multiple_of")),
    _hook(_LANGUAGE, "max_contiguous", "to hold a kernel to its promise",
          around(INTERPRETER, "promises.max_contiguous")),
    _hook(_LANGUAGE, "max_constancy", "to hold a kernel to its promise",
          around(INTERPRETER, "promises.max_constancy")),
    _hook(_LANGUAGE, "assume", "to hold a kernel to its promise",
          instead(INTERPRETER, "promises.assume")),
    _hook("triton.language:", "*", "to make Triton's own redirection of the language once in a case",
          each(INTERPRETER, "interpreter.redirected_language")),
    _hook(_INTERPRETER, "_patch_lang", "to leave out that redirection at each launch and each call of a helper",
          instead(INTERPRETER, "interpreter.already_redirected")),
    _hook(f"{_INTERPRETER}FunctionRewriter", "_transform_ast", "to type scalars and mend operators, once for a text",
          around(INTERPRETER, "interpreter.transform_once")),
    _hook(_INTERPRETED, "rewritten_fn", "to keep those rewritten kernels from the process's other tests",
          instead(INTERPRETER, "interpreter.rewritten")),
    _hook(_INTERPRETER, "_get_np_dtype", "to look up a dtype without building their table anew",
          around(INTERPRETER, "interpreter.numpy_dtype")),
    _hook(_JIT, "__call__", "to interpret a helper that was made for the compiler",
          instead(INTERPRETER, "interpreter.call_uncompiled")),
    _hook(_JIT, "__get__", "to interpret a method such as `block.sum()`",
          added(INTERPRETER, "interpreter.as_method")),

    # A run without rounding
    _hook(_SEMANTIC, "cast", "to give a wide float where a narrow one is asked for",
          around(WIDE, "widening.cast")),
    _hook(_SEMANTIC, "scalar_constant", "to give a wide constant for a narrow one",
          around(WIDE, "widening.constant")),
    _hook(_SEMANTIC, "to_tensor", "to widen the operands of one line",
          around(WIDE, "widening.operand")),
    _hook(_SEMANTIC, "load", "to widen what is loaded from narrow memory",
          around(WIDE, "widening.load")),
    _hook(_SEMANTIC, "store atom_red_typechecking_impl atomic_cas descriptor_store", "to leave memory its own type",
          around(WIDE, "widening.access")),
    _hook("triton.language.core:dtype", "__eq__", "to let a kernel take the path of its narrow dtype",
          around(WIDE, "widening.equals")),
    _hook("triton.language.core:dtype", "is_fp16 is_bf16", "to answer for the narrow dtype in a wide run",
          around(WIDE, "widening.is_kind")),
    _hook(_SEMANTIC, "dot", "to multiply matrices at full precision",
          around(WIDE, "widening.dot")),

    # Other text for a kernel
    _hook(_INTERPRETED, "rewrite", "to interpret a mutant, or a copy that counts",
          around(INTERPRETER | SWAP, "swap.swapping.rewrite")),
    _hook(f"{_INTERPRETER}ReduceScanOpInterface", "__init__", "to interpret a mutant's combining function",
          around(INTERPRETER | SWAP, "swap.swapping.combine_with")),
    _hook(_INTERPRETER, "specrun_note", "to count branches and masks",
          added(INTERPRETER | SWAP, "swap.calls.interpreted_note")),
    _hook(_INTERPRETER, "specrun_trip", "to end a mutant that loops for ever",
          added(INTERPRETER | SWAP, "swap.calls.interpreted_trip")),
    _hook(_JIT, "_pack_args", "to keep the binary of a kernel that a mutant leaves as it is, and to widen scalars",
          around(COMPILER | SWAP, "swap.swapping.decide"), around(COMPILER | WIDE, "widening.pack_args")),
    _hook(_SOURCE, "make_ir", "to choose the text that is compiled",
          around(COMPILER | SWAP, "swap.swapping.make_ir")),
    _hook(_GENERATOR, "visit_Module", "to compile that text",
          around(COMPILER | SWAP, "swap.swapping.visit_module")),

    # torch
    _hook("triton.runtime.jit:KernelInterface", "__getitem__", "to keep a launch out of `torch.compile`'s graph",
          around(NO_GPU, "torch_compile.launcher"), needs="torch:compile"),
    _hook("torch.export._trace:", "custom_triton_ops_decomposition_disabled", "to keep a `triton_op` whole",
          instead(NO_GPU, "torch_compile.keep_ops_whole"), needs="torch.export._trace:__name__"),
    _hook("torch:_TorchCompileInductorWrapper", "__call__", "to switch off CUDA graphs, which admit no guard zones",
          around(GPU, "torch_compile.compile_with_inductor"), needs="torch:compile"),
    _hook(_INDUCTOR, "run", "to see and trace the launches that Inductor makes in its own way",
          around(SUITE, "intercepting.run_by_inductor"), around(GPU, "torch_compile.run_by_inductor"), needs=_INDUCTOR),
    _hook("torch.cuda:CUDAGraph", "capture_end", "to learn which graph has the launches that were just captured",
          around(SUITE, "graphs.end_capture"), needs="torch:compile"),
    _hook("torch.cuda:CUDAGraph", "replay", "to check those launches once their tensors have values",
          around(SUITE, "graphs.replay"), needs="torch:compile"),
    _hook("torch.cuda: torch.accelerator:", "*", "to answer questions about the GPU where there is none",
          each(NO_GPU, "absent_gpu.questions"), needs="torch:compile"),
    _hook("torch.version:", "__class__", "to name that GPU's vendor",
          instead(NO_GPU, "absent_gpu.Version"), needs="torch:compile"),
    _hook("torch:Tensor", "is_cuda", "to tell a wrapper that its tensors are on that GPU",
          instead(NO_GPU, "absent_gpu.is_cuda"), needs="torch:compile"),
    _hook("torch:Tensor", "device", "to tell a wrapper that a tensor's device is that GPU",
          instead(NO_GPU, "absent_gpu.device"), needs="torch:compile"),
    _hook("torch.utils._device:DeviceContext", "__init__", "to keep tensors on the CPU if that GPU is made the default",
          around(NO_GPU, "absent_gpu.default_device"), needs="torch:compile"),
    _hook("torch.autograd:", "_engine_run_backward", "to keep them there in a backward pass",
          around(NO_GPU, "absent_gpu.run_backward"), needs="torch:compile"),
)
# fmt: on

TABLE = Table("Triton", "specrun.backends.triton", HOOKS)
active, refresh = TABLE.active, TABLE.refresh
