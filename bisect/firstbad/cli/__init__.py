"""Arguments in, an exit code out, and the one place where errors become messages."""

import importlib
import os
import signal
import sys
from collections.abc import Sequence

from firstbad.cli.arguments import parse_arguments
from firstbad.errors import FirstbadError, OutsideError

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    for interruption in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(interruption) == signal.SIG_DFL:  # nohup's choice stands
            signal.signal(interruption, signal.default_int_handler)
    try:
        arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
        # Each command is a module of this package, imported only when it is the one asked for.
        code: int = importlib.import_module(f"firstbad.cli.{arguments.action}").main(arguments)
        sys.stdout.flush()
        return code
    except KeyboardInterrupt:
        return _fail("Interrupted.\nThe same command continues where this one stopped.", INTERRUPTED)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again at exit
        return OutsideError.exit_code
    except FirstbadError as error:
        return _fail(str(error), error.exit_code)
    except OSError as error:
        return _fail(
            f"{error}\nPut that right, then run the same command to continue.", OutsideError.exit_code
        )


def _fail(message: str, code: int) -> int:
    from firstbad.redact import redact
    from firstbad.report.escape import printable_lines

    print(printable_lines(redact(f"firstbad: {message}")), file=sys.stderr)
    return code
