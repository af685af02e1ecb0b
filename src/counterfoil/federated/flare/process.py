"""Running FLARE in child processes that cannot outlive the command.

The children share one end of a socket pair as their standard input. They write events to it, and exit when the other
end closes, which the operating system sees to even if the command is killed.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path

from counterfoil.errors import CounterfoilError

LAUNCHER = (sys.executable, "-P", "-m", "counterfoil.federated.flare.launcher")
MAILBOX = "COUNTERFOIL_MAILBOX"
POLL_SECONDS = 0.25
STOP_SECONDS = 10

# FLARE takes settings from the environment and lets a job's configuration read it, so it gets only what Python needs.
_INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH")

Event = tuple[str, str]


class Child:
    """One FLARE process, with the job processes that it starts."""

    def __init__(self, role: str, workspace: Path, log: Path, *arguments: str, mailbox: str = "") -> None:
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        self._log = log
        self._unread = b""
        self._line, theirs = socket.socketpair()
        with theirs, log.open("ab") as output:
            self._process = subprocess.Popen(
                [*LAUNCHER, role, *arguments],
                cwd=workspace,
                env=environment | {MAILBOX: mailbox, "OPENBLAS_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"},
                stdin=theirs.fileno(),
                stdout=output,
                stderr=output,
                start_new_session=True,  # Ctrl-C reaches the command alone, which then stops its children
            )

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        with self._line, suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)
            self._line.settimeout(STOP_SECONDS)
            while self._line.recv(4096):  # this ends when the last of them has gone
                pass
        self._process.kill()
        self._process.wait()

    def check_running(self) -> None:
        if self._process.poll() is not None:
            raise CounterfoilError(f"FLARE has stopped. See why in {self._log}, and start this command again.")

    def events(self, seconds: float = POLL_SECONDS) -> list[Event]:
        """What the children have reported, after waiting at most `seconds` for news."""
        self._line.settimeout(seconds)
        with suppress(TimeoutError, BlockingIOError):
            self._unread += self._line.recv(65536)
        *lines, self._unread = self._unread.split(b"\n")
        return [tuple(json.loads(line)) for line in lines]


def report(kind: str, text: str = "") -> None:
    """In a child: tell the command."""
    os.write(0, json.dumps([kind, text]).encode() + b"\n")


def exit_with_the_command() -> None:
    """In a child: exit once the command has gone. FLARE's workspace is disposable, so nothing needs saving."""

    def watch() -> None:
        with suppress(OSError):
            os.read(0, 1)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


class Mailbox:
    """Where a job process reaches the command: a socket file that only this user can open."""

    def __init__(self, listener: socket.socket) -> None:
        self._listener = listener
        self.address: str = listener.getsockname()

    def accept(self) -> Connection | None:
        """A caller, if one comes within a moment. Use only `send_bytes` and `recv_bytes`: the others unpickle."""
        try:
            caller, _ = self._listener.accept()
        except TimeoutError:
            return None
        caller.setblocking(True)
        return Connection(caller.detach())


@contextmanager
def open_mailbox() -> Iterator[Mailbox]:
    # A socket's path has at most 103 bytes, so it cannot be in the user's folder.
    with tempfile.TemporaryDirectory(prefix="counterfoil-") as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/mailbox")
        listener.listen()
        listener.settimeout(POLL_SECONDS)
        yield Mailbox(listener)
