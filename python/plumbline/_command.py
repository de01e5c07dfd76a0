"""Running one command of `plumb-train` to its end, with keywords as its flags."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

from plumbline._findings import Finding, warn
from plumbline._process import Message, Process, StrPath, encode
from plumbline._progress import Progress

Setting: TypeAlias = "bool | int | float | StrPath | Sequence[StrPath] | Mapping[str, Setting] | None"

# A list of these is a repeated flag. Any other list is one value with commas, such as that of `device`.
REPEATED = {"data", "data.more_paths", "preset"}


def run(
    command: str, arguments: Sequence[str], progress: bool, on_epoch: Callable[[Message], object] | None = None
) -> tuple[Message, tuple[Finding, ...]]:
    """The command's result, and its notes and warnings. After any exception, a fit saves before this raises it."""
    display, process = Progress(progress), Process(command, arguments)
    try:
        result, findings = _follow(process, display, on_epoch)
        process.wait()
    except BaseException as cause:
        if isinstance(cause, KeyboardInterrupt) and command == "fit":
            display.line("stopping after this update; interrupt again to quit without saving")
        if ending := process.interrupt():
            # It says where the run is saved, or why it is not.
            display.line(str(ending))
        raise
    finally:
        display.clear()
        process.close()
    return result, tuple(findings)


def flags(settings: Mapping[str, Setting], section: str = "") -> Iterator[str]:
    for name, value in settings.items():
        key = section + name
        if isinstance(value, Mapping):
            yield from flags(value, f"{key}.")
        elif isinstance(value, Sequence) and not isinstance(value, str):
            texts = [_text(item) for item in value]
            yield from (f"--{key}={text}" for text in (texts if key in REPEATED else [",".join(texts)]))
        elif value is not None:
            yield f"--{key}={_text(value)}"


def _text(value: object) -> str:
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def _follow(
    process: Process, display: Progress, on_epoch: Callable[[Message], object] | None
) -> tuple[Message, list[Finding]]:
    """Handles a command's messages, up to its result."""
    findings: list[Finding] = []
    while True:
        match process.receive()[0]:
            case {"result": result}:
                return result, findings
            case {"line": text}:
                display.line(text)
            case {"line_for_logs": text} if not display.has_bar:
                display.line(text)
            case {"share": share, "status": status}:
                display.bar(share, status)
            case {"finding": fields}:
                findings.append(finding := Finding(**fields))
                if finding.severity == "note":
                    display.line(str(finding))
                else:
                    display.clear()
                    warn(finding)
            case {"epoch": fields}:
                if on_epoch is not None:
                    on_epoch(fields)
                process.send(encode({}))
