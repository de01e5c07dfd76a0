"""The trainer's findings, as exceptions and warnings."""

import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """What was found, where, and what to do about it. The manual lists the codes."""

    severity: Literal["note", "warning", "error"]
    code: str
    message: str
    help: str
    file: str | None
    line: int | None
    text: str
    """All of the above, as the command line prints it."""

    def __str__(self) -> str:
        return self.text


class PlumblineError(Exception):
    """Why the work stopped. `code` is that of the first error among `findings`."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        super().__init__(findings)
        self.findings = tuple(findings)
        self.code = next(finding.code for finding in findings if finding.severity == "error")

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))


class PlumblineWarning(UserWarning):
    """A probable mistake that does not stop the work. Its text starts with `warning[CODE]`."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding)
        self.finding = finding
        self.code = finding.code


def error(code: str, message: str, help: str) -> PlumblineError:
    text = f"error[{code}]: {message}\n  help: {help}"
    return PlumblineError([Finding("error", code, message, help, None, None, text)])


def warn(finding: Finding) -> None:
    """Warns at the first line outside this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(PlumblineWarning(finding), stacklevel=level)
