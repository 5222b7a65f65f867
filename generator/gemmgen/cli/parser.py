"""The argument parser.

Each command is a module with `HELP` (summary, usage and examples), `configure` and `run`.
"""

import argparse
import re
import textwrap
from collections.abc import Sequence
from typing import NoReturn

from gemmgen.base.errors import InputError
from gemmgen.base.values import closest, show
from gemmgen.base.version import __version__
from gemmgen.cli import (
    check,
    devices,
    doctor,
    explore,
    generate,
    init,
    report,
    run,
    simulate,
    soc,
    synth,
)
from gemmgen.cli.options import SWITCHES

COMMANDS = {
    module.__name__.rpartition(".")[2]: module
    for module in (
        init,
        check,
        generate,
        simulate,
        run,
        synth,
        soc,
        explore,
        report,
        devices,
        doctor,
    )
}

_DESCRIPTION = "Generates systolic-array GEMM accelerators, in Vitis HLS C++ and SystemVerilog."
_EPILOG = """\
a first run:
  gemmgen init
  gemmgen check spec.yaml --size 512 512 512
  gemmgen simulate spec.yaml --size 64 64 64
  gemmgen generate spec.yaml -o build

exit status:
  0 fine; 1 a rule refused the design, or a simulation disagreed or hung;
  2 bad input or usage; 3 a tool is missing or failed"""
_COMMON_FLAGS = {
    "--json": "print one JSON object on standard output, also on failure",
    "--quiet": "show no progress",
    "--no-download": "never fetch Verilator or a compiler",
}
_SIZE = re.compile(r"([0-9]+)[x×,]([0-9]+)[x×,]([0-9]+)")
_TRUTH_WORD = re.compile(r"(?i)true|false|yes|no|on|off|0|1|auto|null")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=28)


def parse_arguments(words: Sequence[str]) -> argparse.Namespace:
    """The parsed command line; `run` is its command's function."""
    words = _normalise(words)
    name = next((word for word in words if not word.startswith("-")), None)
    if name is None or name not in COMMANDS:
        if {"-h", "--help", "--version"} & set(words):
            _overview().parse_args(["--version" if "--version" in words else "--help"])
        guess = closest(name or "", COMMANDS)
        fault = "no command is given" if name is None else f"unknown command {show(name)}"
        hint = (
            f"did you mean {guess!r}?" if guess else f"use one of {', '.join(COMMANDS)}, or --help"
        )
        raise InputError(f"{fault}; {hint}")
    words.remove(name)
    command = _command(name)
    args, extra = command.parse_known_intermixed_args(words)
    if extra:
        raise InputError(_unknown(extra, command))
    return args


def _overview() -> _Parser:
    """Only for `--help` and `--version`, so it has none of the commands' options."""
    parser = _Parser(
        "gemmgen", description=_DESCRIPTION, epilog=_EPILOG, formatter_class=_Formatter
    )
    parser.add_argument("--version", action="version", version=f"gemmgen {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, module in COMMANDS.items():
        subparsers.add_parser(name, help=module.HELP.strip().partition("\n\n")[0])
    return parser


def _command(name: str) -> _Parser:
    module = COMMANDS[name]
    summary, usage, examples = module.HELP.strip().split("\n\n")
    command = _Parser(
        f"gemmgen {name}",
        usage=f"{usage} [options]",
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog="examples:\n" + textwrap.indent(examples, "  "),
        formatter_class=_Formatter,
        allow_abbrev=False,
    )
    module.configure(command)
    for option, meaning in _COMMON_FLAGS.items():
        command.add_argument(option, action="store_true", help=meaning)
    command.set_defaults(run=module.run)
    return command


def _normalise(words: Sequence[str]) -> list[str]:
    """Respells what argparse would misread.

    That is `--tile_n`, `--size 8x8x8`, a switch followed by the spec file, and a value such as
    `-1e-3` or `-DMM_DATA_TYPE=half`, which looks like an option.
    """
    rest = [*words[1:], "--help"] if list(words[:1]) == ["help"] else list(words)
    spelt: list[str] = []
    while rest:
        word = rest.pop(0)
        if word == "--":
            return [*spelt, word, *rest]
        if word.startswith("--"):
            option, equals, value = word.partition("=")
            word = option.replace("_", "-") + equals + value
            following = rest[0] if rest else ""
            if word in SWITCHES:
                word += f"={rest.pop(0) if _TRUTH_WORD.fullmatch(following) else 'true'}"
            elif option == "--size":
                word, rest = option, [value, *rest] if value else rest
                if size := _SIZE.fullmatch(value or following):
                    rest[:1] = size.groups()
            elif not equals and re.match(r"-(D|\.?[0-9]|inf$)", following):
                word += f"={rest.pop(0)}"
        spelt.append(word)
    return spelt


def _unknown(extra: list[str], command: _Parser) -> str:
    options = [word.partition("=")[0] for word in extra if word.startswith("-")]
    if not options:
        return (
            f"unexpected argument {show(extra[0])}; a list takes commas (--layouts NN,NT), "
            "and a value with spaces takes quotes"
        )
    guess = closest(options[0].lower(), command._option_string_actions)
    hint = f"did you mean {guess}?" if guess else f"see {command.prog} --help"
    return f"unknown option {options[0]}; {hint}"
