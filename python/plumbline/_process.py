"""`plumb-train` as a child process. `trainer/src/cli/python` is the other end, and describes the messages."""

import contextlib
import importlib.util
import json
import os
import re
import signal
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from plumbline._findings import Finding, PlumblineError, error

LAUNCHER = str(Path(__file__).parent / "bin" / "plumb-train")

StrPath = str | os.PathLike[str]
Message = dict[str, Any]


def environment() -> dict[str, str]:
    """This process's variables, and the PyTorch that it would import."""
    torch = importlib.util.find_spec("torch")
    if torch is None or torch.origin is None:
        raise error("libtorch", "this Python has no PyTorch", "pip install 'torch==2.11.*'")
    return os.environ | {"LIBTORCH": os.path.dirname(torch.origin)}


def require_path(name: str, value: object) -> StrPath:
    if isinstance(value, str | os.PathLike):
        return value
    raise TypeError(f"`{name}` takes a path, and not {value!r:.80}")


def encode_path(path: StrPath) -> Message:
    """Absolute, since the working folder may have changed since the child started."""
    return {"Unix": list(os.fsencode(Path(path).absolute()))}


def decode_path(encoded: Message) -> Path:
    return Path(os.fsdecode(bytes(encoded["Unix"])))


def _plain(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"an argument cannot be a {type(value).__name__}")


def encode(message: Message) -> bytes:
    return json.dumps(message, default=_plain).encode()


def _error_in(message: Message) -> PlumblineError:
    return PlumblineError([Finding(**finding) for finding in message["error"]])


class Process:
    def __init__(self, command: str, arguments: Sequence[str]) -> None:
        variables = environment()
        self._owner = os.getpid()
        self._socket, theirs = socket.socketpair()
        # A program may have set a default timeout for all its sockets. The two ends must block.
        self._socket.setblocking(True)
        theirs.setblocking(True)
        self._reader = self._socket.makefile("rb")
        self._output = tempfile.TemporaryFile()
        with theirs:
            # In a session of its own, so that a Ctrl-C reaches it only if we pass it on.
            self._child = subprocess.Popen(
                [LAUNCHER, command, "--from-python", *arguments],
                stdin=theirs.fileno(),
                stdout=self._output,
                stderr=self._output,
                env=variables,
                start_new_session=True,
            )

    def is_usable(self) -> bool:
        """False once it has ended, and in a fork of the process that started it."""
        return self._child.poll() is None and self._owner == os.getpid()

    def send(self, message: bytes, pixels: bytes = b"") -> None:
        # If the child has ended, the next `receive` says why.
        with contextlib.suppress(ConnectionError):
            self._socket.sendall(b"%d %b\n" % (len(pixels), message), socket.MSG_NOSIGNAL)
            if pixels:
                self._socket.sendall(pixels, socket.MSG_NOSIGNAL)

    def receive(self) -> tuple[Message, bytes]:
        """The next message and its pixels. Raises the error if the child has sent one, or has ended."""
        try:
            line = self._reader.readline()
            length, _, text = line.partition(b" ")
            pixels = self._reader.read(int(length or 0))
        except ConnectionError:
            raise self._failure() from None
        if not line.endswith(b"\n") or len(pixels) < int(length):
            raise self._failure()
        message: Message = json.loads(text)
        if "error" in message:
            raise _error_in(message)
        return message, pixels

    def _failure(self) -> PlumblineError:
        """Why the child has ended without a message: the launcher or the parser of flags has refused, or it crashed."""
        status = self._child.wait()
        self._output.seek(0)
        output = self._output.read().decode(errors="replace").strip()
        if refusal := re.fullmatch(r"error\[([a-z-]+)\]: (.*)\n  help: (.*)", output, re.DOTALL):
            return error(*refusal.groups())
        if status == 2 and output.startswith("error: "):
            message = " ".join(re.split(r"\n\n(?:Usage|For more)", output)[0].removeprefix("error: ").split())
            code = "setting-unknown" if message.startswith("unexpected argument") else "setting-value"
            return error(code, message, "each keyword is a flag of `plumb-train`, or a key of `plumb-train settings`")
        if status == -signal.SIGKILL:
            return error("internal", "plumb-train was killed", "the system does that when it runs out of memory")
        message = f"plumb-train has ended with status {status}: {output[-2000:]}"
        return error("internal", message, "run `python -m plumbline doctor`; if it finds nothing, this is a bug")

    def interrupt(self) -> PlumblineError | None:
        """Does what Ctrl-C does to the command, and waits while a fit saves. Returns the error that it ends with."""
        self._signal(signal.SIGINT)
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        for line in self.wait().splitlines():
            if line.startswith(b'0 {"error"') and line.endswith(b"]}"):
                return _error_in(json.loads(line[2:]))
        return None

    def wait(self) -> bytes:
        """Waits for the child to end, and returns what it has still sent."""
        rest = b""
        with contextlib.suppress(ConnectionError):
            rest = self._reader.read()
        self._child.wait()
        return rest

    def close(self) -> None:
        """Ends the child at once, with any processes that it has started."""
        if self.is_usable():
            self._signal(signal.SIGKILL)
            self._child.wait()
        for file in (self._reader, self._socket, self._output):
            file.close()

    def _signal(self, number: int) -> None:
        if self.is_usable():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._child.pid, number)
