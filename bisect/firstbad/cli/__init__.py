"""Arguments in, an exit code out, and the one place where errors become messages."""

import atexit
import contextlib
import gc
import importlib
import os
import signal
import sys
from collections.abc import Callable, Sequence

from firstbad.errors import FirstbadError, InputError, OutsideError

INTERRUPTED = 130
_INTERRUPTED = "Interrupted.\nThe same command continues where this one stopped."
_NOT_ON_WINDOWS = ("Windows is not supported.", "Run firstbad on Linux, for instance under WSL.")
_SECONDS_TO_TIDY = 5


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    argv = sys.argv[1:] if argv is None else argv
    if not hasattr(signal, "SIGHUP"):
        return _on_windows(argv)
    _on_interruption(_unwind)
    gc.set_threshold(50_000)  # most objects here come from imports, and live to the end
    atexit.register(gc.freeze)
    sys.setswitchinterval(0.0005)  # or a busy thread delays each answer of git, uv or a probe
    try:
        return _run(argv)
    except BaseException as error:
        # Libraries turn an interruption into errors of their own, above all while they are imported.
        if isinstance(error, KeyboardInterrupt) or signal.getsignal(signal.SIGALRM) is _leave:
            return _fail(_INTERRUPTED, INTERRUPTED)
        if isinstance(error, FirstbadError):
            return _fail(str(error), error.exit_code)
        if isinstance(error, BrokenPipeError):
            os.dup2(
                os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno()
            )  # or Python complains again at exit
            return OutsideError.exit_code
        if isinstance(error, OSError):
            return _fail(
                f"{error}\nPut that right, then run the same command to continue.", OutsideError.exit_code
            )
        raise
    finally:
        atexit.register(_on_interruption, _leave)  # from then on, nobody is left to catch an exception


def _run(argv: Sequence[str]) -> int:
    from firstbad.cli.arguments import parse_arguments

    arguments = parse_arguments(argv)
    # Each command is a module of this package, imported only when it is the one asked for.
    command = importlib.import_module(f"firstbad.cli.{arguments.action}")
    try:
        code: int = command.main(arguments)
    except OutsideError as error:
        from firstbad.cli.unsaved import print_answer_in

        print_answer_in(error, arguments)
        raise
    sys.stdout.flush()
    return code


def _on_windows(argv: Sequence[str]) -> int:
    """Give help, and let a CI job pass. The commands cannot even be imported."""
    from firstbad.cli import job
    from firstbad.cli.arguments import parse_arguments

    try:
        if parse_arguments(argv).action != "ci":
            raise InputError(*_NOT_ON_WINDOWS)
    except InputError as error:
        return _fail(str(error), error.exit_code)
    job.set_output("status", job.skip(_NOT_ON_WINDOWS[0]))
    return 0


def _on_interruption(handler: Callable[..., None] | signal.Handlers) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # nohup's choice stands
            signal.signal(number, handler)


def _unwind(*_: object) -> None:
    """Raise `KeyboardInterrupt` in answer to a signal.

    The first interruption lets everything tidy up, for a few seconds or until the second.
    """
    _on_interruption(_leave)
    signal.signal(signal.SIGALRM, _leave)
    signal.alarm(_SECONDS_TO_TIDY)
    sys.unraisablehook = _leave  # raised within a finalizer, the exception would be lost
    raise KeyboardInterrupt


def _leave(*_: object) -> None:
    """Exit at once. That is as safe as a kill: what is known is stored, and the guardian ends what runs."""
    show_cursor = "\x1b[?25h" * os.isatty(2)
    with contextlib.suppress(OSError):
        os.write(2, f"{show_cursor}\nfirstbad: {_INTERRUPTED}\n".encode())
    os._exit(INTERRUPTED)


def _fail(message: str, code: int) -> int:
    from firstbad.report.escape import printable_lines
    from firstbad.system.redact import redact

    with contextlib.suppress(OSError):  # the terminal may be gone, or the log's disk full
        print(printable_lines(redact(f"firstbad: {message}")), file=sys.stderr)
    return code
