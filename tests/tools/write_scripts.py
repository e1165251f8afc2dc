"""Writes a script for each case of a spec with one set of children, and prints what repro found."""

import json
import sys
from pathlib import Path

from specrun.cli.lookup import load, project_of
from specrun.model.settings import Settings
from specrun.model.target import parse_target
from specrun.pool.settings import work_folder
from specrun.tools.repro import script_of
from specrun.tools.repro.children import Children

spec, target = Path(sys.argv[1]).absolute(), parse_target(sys.argv[2])
project, found = project_of(spec), {}
with Children(Settings(work_folder(project.root), target, seed=7), project) as children:
    for ref in load(spec).cases:
        case = ref.build()
        script = script_of(case, case.name, children)
        samples = [sample for finding in script.outcome.findings for sample in finding.samples]
        found[f"{case.entry} {case.axes['variant']}"] = {
            "verdict": script.outcome.verdict,
            "samples": samples,
            "notes": script.notes,
            "text": script.text(),
            "source": "".join(source.text for source in case.sources),
        }
print(json.dumps(found))
