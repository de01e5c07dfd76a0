"""A bar in a terminal or a notebook, and plain lines in a log."""

import shutil
import sys

BAR_WIDTH = 12


class Progress:
    def __init__(self, visible: bool) -> None:
        self._in_notebook = "ipykernel" in sys.modules
        # Notebooks show standard error in red.
        self._stream = (sys.stdout if self._in_notebook else sys.stderr) if visible else None
        self.has_bar = self._stream is not None and (self._in_notebook or self._stream.isatty())
        self._bar = ""

    def line(self, text: str) -> None:
        self.clear()
        self._write(f"{text}\n")

    def bar(self, share: float, status: str) -> None:
        if self.has_bar:
            bar = f"{'█' * int(share * BAR_WIDTH):░<{BAR_WIDTH}} {int(100 * share):>2}% {status}"[: self._columns()]
            self._write(f"\r{bar:<{len(self._bar)}}")
            self._bar = bar

    def clear(self) -> None:
        if self._bar:
            self._write(f"\r{' ' * len(self._bar)}\r")
            self._bar = ""

    def _columns(self) -> int | None:
        """A bar that wraps in a terminal could not be overwritten."""
        return None if self._in_notebook else shutil.get_terminal_size().columns - 1

    def _write(self, text: str) -> None:
        if self._stream is not None:
            print(text, end="", file=self._stream, flush=True)
