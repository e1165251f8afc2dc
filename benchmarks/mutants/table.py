"""Why not plain pytest? The share of the same mutants that `assert_close` and each level kill, on the same cases.

python benchmarks/mutants/table.py [SPEC...] [--spec-target TARGET]
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from by_assert_close import assert_close

from specrun.cli.lookup import load_all, project_of
from specrun.cli.serving import serving
from specrun.model.case import WaiveRule
from specrun.model.checks import Level
from specrun.model.options import add_options
from specrun.tools.score.judging import chances_of
from specrun.tools.score.lab import Result, opened_lab
from specrun.tools.score.model import Status
from specrun.tools.score.scoring import judge_all, run_listed, unscored

PLAIN = "assert_close"


def progress(doing, done, total):
    if done == total:
        print(f"{doing}: {total}", file=sys.stderr, flush=True)


def key_of(kernel, mutant):
    return Path(kernel.samples[0].case.at.file).name, kernel.samples[0].case.entry, kernel.name, mutant.edit.text


def by_level(specs, options, level):
    with (
        serving(project_of(specs[0].path), argparse.Namespace(**vars(options), spec_level=level)) as servers,
        opened_lab(servers, progress) as lab,
    ):
        listed = run_listed(lab, [ref for spec in specs for ref in spec.cases])
        if failing := [each.ref.name for each in listed if each.outcome.verdict.is_failure]:
            sys.exit(f"at the level {level}, {failing[0]} fails without a mutant")
        judge_all(lab, score := unscored(lab, listed))
        return score


def killed_plainly(specs, options, score):
    """In processes of their own, since nothing stops a stray store here."""
    with (
        serving(project_of(specs[0].path), argparse.Namespace(**vars(options), spec_level=Level.BASIC)) as servers,
        opened_lab(servers, progress) as lab,
    ):
        lab.judge, killed = assert_close, set()
        for kernel in score.kernels:
            samples = [replace(sample, case=unguarded(sample.case)) for sample in kernel.samples]
            for sample in samples:
                text = next(iter(sample.covered.seen)).text
                if lab.trial(sample, text, text).result is not Result.PASSES:
                    sys.exit(f"{PLAIN} fails {sample.case.name} without a mutant")

            def dies(mutant, samples=samples):
                chances = (chance for chance in chances_of(mutant, samples, lab) if chance.reaches)
                return any(chance.run(lab).result is Result.KILLS for chance in chances)

            mutants = [mutant for mutant in kernel.mutants if mutant.status in (Status.KILLED, Status.SURVIVED)]
            fates = zip(mutants, lab.each(dies, mutants, kernel.name), strict=True)
            killed |= {key_of(kernel, mutant) for mutant, is_killed in fates if is_killed}
        return killed


def unguarded(case):
    return replace(case, waive=(WaiveRule(at=case.at, checks=("bounds",), reason="a plain test has no such check"),))


def with_status(score, *statuses):
    mutants = ((kernel, mutant) for kernel in score.kernels for mutant in kernel.mutants)
    return {key_of(kernel, mutant): mutant for kernel, mutant in mutants if mutant.status in statuses}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[Path(__file__).with_name("kernels.yaml")])
    add_options(parser.add_argument, ("--spec-target", "--spec-seed", "--spec-jobs"))
    options = parser.parse_args()
    specs = list(load_all(options.paths))
    scores = {level: by_level(specs, options, level) for level in Level}
    last = scores[Level.THOROUGH]
    counted = with_status(last, Status.KILLED, Status.SURVIVED)
    killed = {PLAIN: killed_plainly(specs, options, last)}
    killed |= {level: with_status(score, Status.KILLED).keys() for level, score in scores.items()}
    groups = {key[1]: {other for other in counted if other[:2] == key[:2]} for key in counted}
    groups["all"] = set(counted)
    for fault in dict.fromkeys(mutant.edit.fault for mutant in counted.values()):
        groups[fault] = {key for key, mutant in counted.items() if mutant.edit.fault is fault}
    print(f"On {last.target}\n\n| | Mutants | {' | '.join(f'`{name}`' for name in killed)} |\n|{'---|' * 6}")
    for name, keys in groups.items():
        shares = (f"{len(keys & dead) / len(keys):.0%} ({len(keys & dead)})" for dead in map(set, killed.values()))
        print(f"| {name} | {len(keys)} | {' | '.join(shares)} |")


if __name__ == "__main__":
    main()
