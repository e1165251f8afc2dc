"""`ir` sees instructions, and never the name of a variable, a parameter, a helper or a kernel."""

import pytest

SPEC = """
    specrun: 1
    defaults:
      kernel: |
        @triton.jit(noinline=True)
        def wombat_helper(wombat_in):
            return wombat_in * 3

        @triton.jit
        def {{ kernel_name }}(wombat_out):
            wombat = tl.load(wombat_out)
            tl.store(wombat_out, wombat_helper(wombat) + wombat)
      tensors: {wombat_out: {shape: [], role: scratch}}
    tests:
      - name: names
        matrix: {kernel_name: wombat_kernel}
        ir:
          - {stage: ttir, lacks: wombat}
          - {stage: ttgir, lacks: wombat}
          - {stage: llir, lacks: wombat}
          - {stage: ptx, lacks: wombat}
          - {stage: amdgcn, lacks: wombat}
      - name: instructions
        matrix: {kernel_name: [add, load, v]}
        ir:
          - {stage: ttir, contains: [tt.load, '(%\\w+) = tt.load(?s:.*)arith.addf %\\w+, \\1']}
          - {stage: llir, contains: fadd}
          - {stage: ptx, contains: 'add\\.(rn\\.)?f32'}
          - {stage: amdgcn, contains: [v_add_f32, s_load]}
      - name: only_a_name
        matrix: {kernel_name: dot}
        ir: {stage: ttir, contains: dot}
"""


@pytest.mark.parametrize("target", ["cuda:90", "hip:gfx942"])
def test_names_are_gone_and_instructions_stay(project, target):
    project.write("specs/names.yaml", SPEC)
    result = project.pytest("--spec-jobs=1", "specs", target=target)
    assert result.named("failed") == ["only_a_name[dot]"], result.output
    assert result["only_a_name[dot]"].headline == "ttir: does not contain 'dot'"
    assert len(result.named("passed")) == 4
