"""The review page, served to this machine alone. Every address starts with a token that is new for each run."""

import logging
import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from threading import Thread
from typing import Any

from flask import Flask, Response, abort, request, send_from_directory
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from counterfoil.errors import CounterfoilError
from counterfoil.review.file import Overtaken, ReviewFile
from counterfoil.review.samples import Mark, Pointer

LOOPBACK = "127.0.0.1"
MOST_REQUEST_BYTES = 1 << 20
STATIC = Path(__file__).with_name("static")
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}
# Given outright, since Windows may have other types registered for these extensions.
FILES = {"index.html": "text/html", "review.js": "text/javascript", "review.css": "text/css"}


@dataclass(frozen=True)
class Desk:
    """One round, as the page needs it."""

    file: ReviewFile
    number: int
    statements: bool
    headings: list[str]  # columns that stand above a statement, not in each row
    numbers: list[str]
    draw_more: Callable[[], Any]

    def state(self) -> dict[str, Any]:
        marks = self.file.marks()
        return {
            "file": self.file.path.name,
            "round": self.number,
            "statements": self.statements,
            "columns": self.file.columns(self.number),
            "headings": self.headings,
            "numbers": self.numbers,
            "samples": [
                {"id": sample, "mark": asdict(marks[sample]) if sample in marks else None}
                for sample in self.file.sample_ids(self.number)
            ],
            "rounds": [each.model_dump() for each in self.file.rounds()],
        }


class _Marking(BaseModel):
    model_config = ConfigDict(strict=True)

    authentic: bool
    wrong: list[tuple[str | None, int | None]] = []
    replaces: int = 0


class _Undoing(BaseModel):
    revision: int | None = Field(default=None, ge=0, lt=2**63)


def make_app(desk: Desk, token: str, port: int) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MOST_REQUEST_BYTES

    @app.before_request
    def admit() -> None:
        # Another site's name can be made to point at this machine, and its pages can post to any address.
        origin = request.headers.get("Origin")
        if request.headers.get("Host") not in (f"{LOOPBACK}:{port}", f"localhost:{port}"):
            abort(403, "Open the link exactly as it was printed.")
        if origin != f"http://{request.headers['Host']}" and (origin or request.method not in ("GET", "HEAD")):
            abort(403, "Only the review page may do that.")
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            abort(403, "Open the link that `counterfoil review` printed last.")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(HTTPException)
    @app.errorhandler(CounterfoilError)
    @app.errorhandler(ValidationError)
    def explain(error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return Response(error.description, error.code, mimetype="text/plain")
        text = str(error) if isinstance(error, CounterfoilError) else "That is not a request of the review page."
        return Response(text, 409 if isinstance(error, Overtaken) else 400, mimetype="text/plain")

    @app.get(f"/{token}/")
    @app.get(f"/{token}/<name>")
    def page(name: str = "index.html") -> Response:
        return send_from_directory(STATIC, name, mimetype=FILES[name]) if name in FILES else abort(404)

    app.get(f"/{token}/state")(desk.state)

    @app.get(f"/{token}/samples/<int(max=999999999):sample>")
    def cells(sample: int) -> list[list[str]]:
        return desk.file.cells(sample, sample).get(sample) or abort(404)

    @app.post(f"/{token}/samples/<int:sample>")
    def mark(sample: int) -> dict[str, Any]:
        said = _Marking.model_validate_json(request.get_data())
        marks = {sample: Mark(said.authentic, tuple(Pointer(*each) for each in said.wrong), said.replaces)}
        return {"revision": desk.file.set_marks(marks, unless_overtaken=True)}

    @app.post(f"/{token}/undo")
    def undo() -> dict[str, Any]:
        return {"sample": desk.file.undo(desk.number, _Undoing.model_validate_json(request.get_data()).revision)}

    @app.post(f"/{token}/more")
    def more() -> dict[str, Any]:
        desk.draw_more()
        return {}

    return app


@contextmanager
def serving(desk: Desk, port: int) -> Iterator[str]:
    """Serve the page in the background, and yield its link. With port 0, any free port is taken."""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except (OSError, OverflowError):
        raise CounterfoilError(f"Port {port} is not free to use. Leave --port out to get one that is.") from None
    token, port = secrets.token_urlsafe(24), listener.getsockname()[1]
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns whenever a request has to wait
    connections: dict[int, Any] = {}
    app = make_app(desk, token, port)
    server = create_server(app, connections, sockets=[listener], max_request_body_size=MOST_REQUEST_BYTES)
    thread = Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield f"http://{LOOPBACK}:{port}/{token}/"
    finally:
        server.task_dispatcher.shutdown()
        # The loop ends once it has nothing to watch, and only its own thread may close what it watches.
        server.trigger.pull_trigger(lambda: server.asyncore.close_all(connections))
        thread.join()
