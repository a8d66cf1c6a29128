"""The `facekit` command."""

import argparse
import errno
import sys
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import NoReturn

from facekit import __version__
from facekit.cli.process import Terminated, exit_after, own_process
from facekit.errors import InputError
from facekit.options.configs import with_shipped_configs
from facekit.options.plain import normalised

# name: (what it does, its options class or None if it reads its own arguments, the function that runs it)
COMMANDS = {
    "audit": ("find the wrong labels, and measure consistency", "jobs:AuditOptions", "jobs.audit:run"),
    "correct": ("move wrong and noisy labels to where they should be", "jobs:CorrectOptions", "jobs.correct:run"),
    "transfer": ("give a set every landmark of other sets", "jobs:TransferOptions", "jobs.transfer:run"),
    "register": ("map a template's whole surface onto every scan", "jobs:RegisterOptions", "jobs.register:run"),
    "convert": ("write labels in another format", "convert:ConvertOptions", "jobs.convert:run"),
    "review": ("fix the most doubtful points of a run in a browser", "review:ReviewOptions", "review.app:run"),
    "label": ("label a new set in a browser, with proposals", "jobs:LabelOptions", "review.labelling.app:run"),
    "train": ("train a method and save its model", None, "cli.training:train"),
    "evaluate": ("score, cross-validate or repeat a paper's experiments", None, "cli.training:evaluate"),
    "demo": ("transfer and correct on generated photos and scans", "demo:DemoOptions", "jobs.demo:run"),
}
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
GOES_ON = "The same command goes on from here."


def script(command: str = "") -> NoReturn:
    """Run the process's own command, and end the process."""
    exit_after(lambda: main(command=command))


def main(argv: Sequence[str] | None = None, command: str = "") -> int:
    """Run one command. Without `argv` it is the process's own, and may tune that process.

    The exit code is 2 for bad input, 1 for a failed read or write, 130 after Ctrl+C and 143 after SIGTERM.
    """
    listing = "\n".join(f"  {name:9} {what}" for name, (what, *_) in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="facekit",
        description="Audit, correct and transfer landmark labels on photos and 3D scans.",
        epilog=f"commands:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"facekit {__version__}")
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="see `facekit COMMAND --help`")
    words = [*command.split(), *(sys.argv[1:] if argv is None else argv)]
    command = parser.parse_args(words[:1] or ["--help"]).command
    if argv is None:
        own_process()
    try:
        if (text := _run(command, words[1:])) and _is_first():
            print(text)
    except InputError as error:
        print(f"facekit {command}: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        cure = f" Make room for the output and for temporary files. {GOES_ON}" if error.errno in DISK_FULL else ""
        print(f"facekit {command}: {str(error).rstrip('.')}.{cure}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as stop:
        print(f"facekit {command}: stopped. {GOES_ON}", file=sys.stderr)
        return 143 if isinstance(stop, Terminated) else 130
    return 0


def _run(command: str, words: list[str]) -> str | None:
    """Run a command, and return what to print."""
    from facekit.cli.arguments import parse

    words = with_shipped_configs(words)
    _, options_name, runner = COMMANDS[command]
    if options_name is None:
        return resolve_name(f"facekit.{runner}")(words)
    options = resolve_name(f"facekit.options.{options_name}")
    chosen = normalised(options(**parse(command, options, words)))
    result = resolve_name(f"facekit.{runner}")(chosen)
    return result.describe() if hasattr(result, "describe") else None


def _is_first() -> bool:
    """Of several processes, only the first reports the result."""
    return "lightning" not in sys.modules or not resolve_name("facekit.locator.processes:rank")()
