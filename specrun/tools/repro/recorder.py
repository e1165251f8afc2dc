"""Makes one run in a child, and writes down what it was given, how it was launched, and what must hold."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import torch

from specrun.backends.protocol import Depth
from specrun.backends.triton import hooks
from specrun.backends.triton.absent_gpu import OnTheHost
from specrun.backends.triton.backend import as_triton_argument, star_parameter
from specrun.backends.triton.state import state
from specrun.engine import outputs
from specrun.engine.reference import Pair
from specrun.engine.run import Run
from specrun.model.case import Case, Expression, Role
from specrun.model.change import Change
from specrun.model.config_label import ConfigLabel
from specrun.model.outcome import Finding, Kind, Outcome, Verdict
from specrun.model.target import Mode, Target
from specrun.subjects.context import Context
from specrun.subjects.spec import front
from specrun.subjects.spec.subject import SpecSubject
from specrun.tensors import nested
from specrun.tensors.convert import is_coded
from specrun.tensors.fills import guard_bits, poison_bits
from specrun.tensors.memory import Memory
from specrun.tools.dependencies import foreign_modules
from specrun.tools.repro import expectations
from specrun.tools.repro.lines import Lines, filled, literal
from specrun.tools.repro.script import RecordedRun
from specrun.tools.repro.source import users_source
from specrun.util.python import free_names

_ADDRESS = re.compile(r"data_ptr|(?<![\d.])\d{12}")


def record(case: Case, context: Context, *, makes: str, compiler: Target | None, **how: Any) -> Outcome:
    """`makes` is how much of the run is real: its `launches`, only its `call`, or `nothing`."""

    def recording(subject: SpecSubject) -> Outcome:
        return _Recorder(subject, case, dry=makes != "launches", **how).recording(compiler)

    made = replace(case, call=Expression("None", case.at)) if makes == "nothing" else case
    stands_in_for_a_gpu = context.target.mode is Mode.COMPILE and not compiler
    with OnTheHost() if stands_in_for_a_gpu else nullcontext():
        return front._outcome(made, context, Depth.RUN, recording)


class _Recorder:
    def __init__(
        self, subject: SpecSubject, case: Case, change: Change, findings: Sequence[Finding], guards: bool, dry: bool
    ) -> None:
        self.subject, self.case, self.findings, self.guards, self.dry = subject, case, findings, guards, dry
        with ExitStack() as stack:
            placed = stack.enter_context(patch.object(Memory, "place", autospec=True, side_effect=Memory.place))
            launch = stack.enter_context(patch.object(subject.backend, "launch", wraps=subject.backend.launch))
            if dry:
                stack.enter_context(hooks.active(hooks.DRY))
                stack.enter_context(patch.object(state, "variant", "dry"))  # the self-test's kernels could not run
            self.run = subject.run(change)
        self.launched = launch.call_args.args if launch.called else ()
        memory = placed.call_args.args[0] if placed.called else Memory(change.filling)
        self.allocated = memory.allocated
        self.blocks = {block.name: (number, block) for number, block in enumerate(memory.blocks)}
        self.lines = Lines(subject.scope_of(change), self.run.tensors)
        self.source = users_source(case)

    def recording(self, compiles_for: Target | None) -> Outcome:
        """It is no `RecordedRun` if the run left too little behind."""
        run, lines = self.run, self.lines
        if run.error and not self.dry and not self.subject.raises:
            return Outcome(Verdict.FAILED, spoils_process=self.subject.runs_on.mode is Mode.GPU)
        self.guards = self.guards and not compiles_for
        asserted = {name for each in self.case.asserts for name in free_names(each.text)} - lines.own
        if compiles_for or self.subject.raises:
            asserted = set()
        names = " ".join(run.tensors)
        if run.earlier:
            lines += self._earlier_call(run.earlier)
        lines += self._tensors(run)
        if asserted & {"before", "after"} or any(
            "after" in free_names(each.text) for each in self.case.expect.values()
        ):
            lines.append(f"after = collections.namedtuple('Tensors', {names!r})({', '.join(run.tensors)})")
            lines.append("before = after._make([each.detach().clone() for each in after])")
        lines += self._launch(listens="stdout" in asserted)
        written = (*self.case.expect.values(), *(self.case.asserts if asserted else ()))
        if self.case.call and "result" not in run.tensors and any("after.result" in each.text for each in written):
            lines.append(f"after = collections.namedtuple('Tensors', {f'{names} result'!r})(*after, result)")
        if not compiles_for:
            lines += self._judging()
        judges_ir = self.subject.ir_rules and (compiles_for or self.subject.target.mode is not Mode.INTERPRETER)
        if judges_ir and not self.subject.raises:
            lines += ["if _KERNELS or not triton.knobs.runtime.interpret:"]
            lines += [f"    {line}" for line in expectations.instructions(self.subject)]
        preparations = tuple(self._preparations(compiles_for, bool(judges_ir)))
        return RecordedRun(
            Verdict.PASSED,
            preparations=preparations,
            main=lines.function(),
            packed=lines.packed,
            needs_a_gpu_for=state.stood_in_for,
        )

    def _preparations(self, compiles_for: Target | None, judges_ir: bool) -> Iterator[str]:
        if target := compiles_for:
            warp = 64 if target.arch.startswith("gfx9") else 32
            yield f"_compile_only({target.kind!r}, {target.sm or target.arch!r}, {warp})"
        elif self.subject.runs_on.mode is Mode.INTERPRETER and self.subject.runs_on.triton_version < (3, 8):
            yield "_mend_the_interpreter()"
        if fills := self._fills():
            yield f"_FILLS = {{{fills}}}  # guard and poison"
        if judges_ir:
            yield "_keep_kernels()"
        if pinned := [label for label in map(ConfigLabel.read, self.run.change.configs) if label.number]:
            yield f"_autotune_untimed({', '.join(f'{label.kernel}={label.number}' for label in pinned)})"
        elif self.run.launches.configs or "autotune" in self.source or (self.dry and foreign_modules(self.source)):
            yield "_autotune_untimed()"
        if not self.case.call and re.search("make_tensor_descriptor|import", self.source):
            yield "triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device=_DEVICE))"
        if any(finding.kind is Kind.DEADLINE for finding in self.findings):
            yield f"faulthandler.dump_traceback_later({self.case.timeout:g}, exit=True)"

    def _placed(self, name: str, content: str, is_input: bool = False) -> str:
        number, block = self.blocks[name]
        _, strides, misalignment, is_far = block.geometry[:4]
        margin = block.margin if self.guards else 0
        bits = guard_bits(block.dtype, self.run.change.filling.guards_of(name), number) if self.guards else 0
        guard = "None" if is_far else f"{bits:#x}"  # gigabytes are too many to fill
        where = f"strides={strides}, guard={guard}, start={margin + misalignment}, margin={margin}"
        where += ", is_input=True" if is_input else ""
        if 0 in strides:  # each element is stored once
            rows = ", ".join(":" if stride else ":1" for stride in strides)
            return f"_place({name!r}, {content}[{rows}], {where}).expand({content}.shape)"
        return f"_place({name!r}, {content}, {where})"

    def _earlier_call(self, earlier: Run) -> Iterator[str]:
        yield from self._tensors(earlier)
        yield from self._launch(listens=False)
        yield "_earlier = [each for each in torch.utils._pytree.tree_leaves(result) if torch.is_tensor(each)]"
        yield "_as_returned = [each.detach().clone() for each in _earlier]"

    def _tensors(self, run: Run) -> Iterator[str]:
        for name, tensor in run.tensors.items():
            if (poison := self.blocks[name][1].poison) is not None:
                placed = self._placed(name, filled(poison, tensor.dtype, tensor.geometry.shape))
            else:
                content = self.lines.tensor(name if run is self.run else f"{name}, earlier", tensor.content)
                placed = self._placed(name, content, tensor.role is Role.IN)
            if tensor.coded:
                placed += f".view({tensor.coded})"
            if tensor.grad and tensor.role is Role.IN:
                yield f"{name} = torch.nn.Parameter({placed})"
                continue
            yield f"{name} = {placed}"
            if tensor.grad:  # a leaf may not change
                yield f"{name}.copy_(_leaf_{name} := {name}.clone().requires_grad_())"

    def _args(self) -> Iterator[str]:
        """As values, so that the helpers that made them can go; but the address of a tensor is not the same again."""
        texts = {name: literal(value) for name, value in self.run.args.items()}
        if self.case.call or not all(texts.values()):
            texts = {}  # the order of random draws must stay
            yield f"torch.manual_seed({self.subject.executor_of(self.run.change).seed})"
        for argument in self.case.args:
            values = {name: text for name in argument.names if (text := texts.get(name))}
            if len(values) < len(argument.names) or _ADDRESS.search(f"{argument.value.text} {values}"):
                yield f"{', '.join(argument.names)} = {self.lines.expression(argument.value)}"
            elif values.keys() & (self.run.tensors.keys() | self.case.axes.keys()):
                yield from (f"{name} = {text}" for name, text in values.items())
            else:
                self.lines.parameters |= values
            for name in (self.blocks.keys() - self.run.tensors.keys()) & {*argument.names}:
                is_input = any(each.path == name and each.is_read_by_reference for each in self.run.arg_tensors)
                yield f"{name} = {self._placed(name, name, is_input)}"

    def _launch(self, listens: bool) -> Iterator[str]:
        # An arg named like a tensor is how the kernel gets that tensor; afterwards the name means the tensor again.
        hidden = [name for argument in self.case.args for name in argument.names if name in self.run.tensors]
        yield from (f"_tensor_{name} = {name}" for name in hidden)
        yield from self._args()
        statement = f"result = {self.lines.expression(self.case.call)}" if self.case.call else self._kernel_launch()
        contexts = ["_captured(1, _stdout := io.StringIO())"] if listens else []
        if rule := self.subject.raises:
            expected = f"{(rule.type or 'Exception').rpartition('.')[2]!r}, {rule.match or ''!r}"
            contexts.append(f"_raises({expected}, _stderr := io.StringIO())")
            contexts += ["_captured(2, _stderr)"] if self._may_expect_a_fault() else []
        contexts += ["_GuardedAllocations()"] if self._fills() else []
        yield from [f"with {', '.join(contexts)}:", f"    {statement}"] if contexts else [statement]
        yield from ["stdout = _stdout.getvalue()"] if listens else []
        yield from (f"{name} = _tensor_{name}" for name in hidden)

    def _may_expect_a_fault(self) -> bool:
        rule = self.subject.raises
        return bool(rule and (rule.may_need_a_device or rule.type in (None, "Exception")))

    def _fills(self) -> str:
        filling, pairs = self.run.change.filling, {}
        for block in self.allocated if self.guards else ():
            guard, poison = guard_bits(block.dtype, filling.guards, 11), poison_bits(block.dtype, filling.poison)
            pairs[block.dtype] = f"{block.dtype}: ({guard:#x}, {poison:#x})"
        return ", ".join(pairs.values())

    def _kernel_launch(self) -> str:
        (kernel, arguments, grid, options, _), lines = self.launched, self.lines
        name = next(name for name, value in self.subject.scope.module.names.items() if value is kernel)
        if name in lines.own or name in self.case.axes:
            lines.parameters["_kernel"], name = name, "_kernel"
        words = []
        for position, (parameter, value) in enumerate(arguments.items()):
            text, is_local = literal(as_triton_argument(value)), parameter in lines.own
            if is_local and (text is None or text == literal(value)):
                text = parameter
            elif not is_local:
                lines.parameters.setdefault(parameter, str(literal(value)))
                text = parameter if text == literal(value) else text
            if parameter in self._coded_names():
                text = f"{parameter}.view(torch.uint8)"
            in_order = list(arguments)[: position + 1] == kernel.arg_names[: position + 1]
            is_after_a_star = star_parameter(kernel) in kernel.arg_names[:position]
            if parameter == star_parameter(kernel):
                words.append(f"*{text}")
            else:
                words.append(str(text) if in_order and not is_after_a_star else f"{parameter}={text}")
        for option, value in options.items():
            if option not in arguments:
                words.append(f"{option}={literal(value) or lines.expression(self.case.options[option])}")
        if self.case.grid and callable(grid):
            grid = f"lambda _meta: _grid(({lines.expression(self.case.grid)})(_meta))"
        return f"{name}[{grid}]({', '.join(words)})"

    def _coded_names(self) -> set[str]:
        """The tensors and args that a kernel gets as bytes."""
        run, args = self.run, {name for argument in self.case.args for name in argument.names}
        tensors = {name for name, tensor in run.tensors.items() if tensor.coded}
        given = {name for name, value in self.launched[1].items() if getattr(value, "dtype", None) == torch.uint8}
        has_any = tensors or any(is_coded(each.dtype) for each in nested.tensors_in(run.args))
        return given & (tensors | args) if has_any else set()

    def _judging(self) -> Iterator[str]:
        run, subject = self.run, self.subject
        if subject.raises:  # after a device fault the GPU takes no more work
            yield from [] if self._may_expect_a_fault() else ["_check_memory()"]
            return
        # The reference needs only the form of what a run that was cut short never gave.
        run.after = {name: tensor.content for name, tensor in run.tensors.items()} | run.after
        if not run.inspected:
            run.gradients = {name: tensor.content for name, tensor in run.tensors.items() if tensor.grad}
        wanted = expectations.wanted(subject, run)
        yield "_check_memory()"
        if any(finding.check == "earlier-results" for finding in self.findings):
            yield "assert all(map(torch.equal, _earlier, _as_returned)), 'the earlier result was overwritten'"
        for finding in self.findings:
            if finding.kind is Kind.UNWRITTEN and (path := finding.output) in run.produced and ".grad" not in path:
                dtype = run.produced[path].dtype
                # In a narrow dtype a right value may look like the poison, so only these places can tell.
                by_place = dtype.itemsize < 4 or path in run.masks
                places = [list(sample.position) for sample in finding.samples] if by_place else None
                yield f"_check_written({path!r}, {path}, {poison_bits(dtype, run.change.filling.poison):#x}, {places})"
        yield from self._comparisons({path: each for path, each in wanted.items() if not path.endswith(".grad")})
        yield from self._backward()
        yield from self._comparisons({path: each for path, each in wanted.items() if path.endswith(".grad")})
        if not run.change.probe:  # they were written for the spec's own inputs
            yield from expectations.assertions(self.lines)

    def _comparisons(self, wanted: dict[str, Any]) -> Iterator[str]:
        for path, pair in wanted.items():
            if isinstance(pair, Pair):
                yield from expectations.comparison(self.lines, self.subject, self.run, pair, self._output(path))
            else:
                yield expectations.equality(path, pair)

    def _output(self, path: str) -> str:
        if not outputs.is_gradient(path, self.run.tensors):
            return path
        name = path.removesuffix(".grad")
        if self.run.tensors[name].role is not Role.IN:
            return f"_leaf_{name}.grad"
        code = " ".join([self.source, *(each.value.text for each in self.case.args), str(self.case.call)])
        return f"_gradient({name})" if re.search("Parameter|import", code) else path

    def _backward(self) -> Iterator[str]:
        run = self.run
        for finding in self.findings:
            if finding.code == "cut-from-graph":
                yield f"assert {finding.output}.requires_grad, {finding.message!r}"
        if run.cotangents:
            named = {f"the cotangent of {path}": values for path, values in run.cotangents.items()}
            is_watched = any(finding.check == "cotangents" for finding in self.findings)
            given = [self._placed(name, self.lines.tensor(name, values), is_watched) for name, values in named.items()]
            yield f"_cotangents = [{', '.join(given)}]"
            statement = f"torch.autograd.backward([{', '.join(run.cotangents)}], _cotangents)"
            yield from ["with _GuardedAllocations():", f"    {statement}"] if self._fills() else [statement]
            yield "_check_memory()"
        elif run.gradients and not run.inspected:
            yield 'print("gradients are not checked: the recorded run ended before its backward pass")'
        for finding in self.findings:
            if finding.kind is Kind.MISSING and outputs.is_gradient(path := finding.output or "", run.tensors):
                if not run.cotangents:
                    yield "_roots = filter(torch.is_tensor, torch.utils._pytree.tree_leaves(result))"
                    yield "torch.autograd.backward([each.sum() for each in _roots if each.requires_grad])"
                yield f"assert {self._output(path)} is not None, {finding.message!r}"
