"""The child process that holds a model, and is started again when it is needed."""

import os
import sys
import threading
import weakref
from pathlib import Path
from typing import Any

from plumbline._findings import Finding, PlumblineError, error, warn
from plumbline._process import Message, Process, decode_path, encode


class Server:
    """Threads take turns. After `close`, an interrupt, a crash, a fork or pickling, a call starts a new child."""

    def __init__(self, weights: Path, version: tuple[int, int] | None = None) -> None:
        self.weights = weights
        """At first a file or a run's folder, and the file once it is loaded."""
        self._version = version
        self._process: Process | None = None
        self._lock, self._lock_owner = threading.Lock(), os.getpid()
        self._notes: set[Finding] = set()
        self._abandoned_videos: list[int] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Server, (self.weights, self._version)

    def describe(self, options: Message) -> Message:
        description: Message = self.call("describe", {"options": options})[0]
        self.weights = decode_path(description["file"])
        self._version = self._version_on_disk()
        return description

    def call(
        self, name: str, arguments: Message, pixels: bytes = b"", findings: list[Finding] | None = None
    ) -> tuple[Any, bytes]:
        """A result and its pixels. Notes and warnings are reported, and are added to `findings`."""
        request, findings = encode({name: arguments}), [] if findings is None else findings
        if self._lock_owner != os.getpid():
            # A thread that does not exist in this fork may hold the lock.
            self._lock, self._lock_owner = threading.Lock(), os.getpid()
        try:
            with self._lock:
                while self._abandoned_videos:
                    self._exchange(encode({"close_video": {"id": self._abandoned_videos.pop()}}), b"", findings)
                return self._exchange(request, pixels, findings)
        finally:
            # Only now, since a warning may be set to raise, which would leave the answer unread.
            for finding in findings:
                self._report(finding)

    def close_video(self, id: int) -> None:
        """Only takes note: the garbage collector may call this in the middle of another call."""
        self._abandoned_videos.append(id)

    def is_running(self) -> bool:
        return self._process is not None and self._process.is_usable()

    def close(self) -> None:
        if self._process is not None:
            self._stop()
            self._process = None

    def _exchange(self, request: bytes, pixels: bytes, findings: list[Finding]) -> tuple[Any, bytes]:
        process = self._process if self._process is not None and self.is_running() else self._start()
        try:
            process.send(request, pixels)
            while "finding" in (answer := process.receive())[0]:
                findings.append(Finding(**answer[0]["finding"]))
        except PlumblineError:
            raise
        except BaseException:
            # The child is still working, and its answer would be taken for that of the next call.
            self.close()
            raise
        return answer[0]["result"], answer[1]

    def _start(self) -> Process:
        self.close()
        if self._version not in (None, self._version_on_disk()):
            message = f"{self.weights} has changed since the model was loaded, and has to be read again"
            raise error("checkpoint", message, "call plumbline.load again")
        self._process = Process("serve", [os.fspath(self.weights)])
        self._stop = weakref.finalize(self, self._process.close)
        return self._process

    def _version_on_disk(self) -> tuple[int, int] | None:
        if not self.weights.is_file():
            return None
        status = self.weights.stat()
        return status.st_size, status.st_mtime_ns

    def _report(self, finding: Finding) -> None:
        if finding.severity != "note":
            warn(finding)
        elif finding not in self._notes:
            self._notes.add(finding)
            print(finding, file=sys.stderr)
