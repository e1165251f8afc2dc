"""The `specrun` command. Each subcommand is a module with `add_arguments(parser)` and `run(arguments) -> int`.

A module without `add_arguments` gets its words unparsed, as `arguments.words`.
"""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from specrun.util.errors import INTERRUPTED, CommandError
from specrun.util.wording import did_you_mean

# Name: module, summary. Only the module of the chosen command is imported.
COMMANDS = {
    "validate": ("validate", "check specs without running them"),
    "list": ("listing", "print the id of every case"),
    "render": ("render", "print the source of one case"),
    "run": ("run", "run pytest; with no path, on the built-in specs"),
    "audit": ("audit", "run any program, and check each Triton launch that it makes"),
    "grade": ("grade", "judge many untrusted solutions of one problem"),
    "watch": ("watch", "rerun the cases that each save affects"),
    "bench": ("bench", "time the cases that pass, on the GPU"),
    "new": ("new", "write a spec to start from"),
    "repro": ("repro", "write one case as a script that stands alone"),
    "shrink": ("shrink", "find the smallest case that fails in the same way"),
    "score": ("score", "measure how many planted faults the specs catch"),
    "diff": ("diff", "compare two JSON reports"),
    "merge": ("merge", "join JSON reports into one, or into an HTML page"),
    "known": ("known", "write a file of known failures from a JSON report"),
    "schema": ("schema", "print the JSON Schema of a spec"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """The one boundary for errors: a user's mistake is a message, and a bug is a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding.lower() != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")  # names may hold what the terminal cannot show
    try:
        status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        print(end="", flush=True)  # `sys.stdout` is None if it was closed at the start
    except CommandError as error:
        print(error, file=sys.stderr)
        return error.status
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status


def _dispatch(words: list[str]) -> int:
    if not words or words[0].startswith("-"):
        return _without_command(words)
    name, *rest = words
    if name not in COMMANDS:
        raise CommandError(f"specrun: unknown command '{name}'{did_you_mean(name, COMMANDS, or_list=True)}", status=2)
    module_name, summary = COMMANDS[name]
    command = import_module(f"specrun.cli.{module_name}")
    arguments = argparse.Namespace(words=rest)
    if hasattr(command, "add_arguments"):
        parser = argparse.ArgumentParser(prog=f"specrun {name}", description=command.__doc__ or summary)
        command.add_arguments(parser)
        arguments = parser.parse_intermixed_args(rest)
    return int(command.run(arguments))


def _without_command(words: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="specrun",
        usage="specrun [-h] [--version] COMMAND ...",
        description="A declarative test runner for Triton GPU kernels.",
        epilog="commands:\n" + "\n".join(f"  {name:<10}  {summary}" for name, (_, summary) in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    if not parser.parse_args(words).version:
        parser.print_help(sys.stderr)
        return 2
    from importlib.metadata import version

    print(f"specrun {version('specrun')}")
    return 0
