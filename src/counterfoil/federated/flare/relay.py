"""The two ends of the FLARE job. They pass bytes between the `train` command and each bank's `join` command.

They use FLARE's auxiliary messages, which are pushed. Its tasks are polled for, and a lost one is noticed only when
the whole round times out.
"""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Client, Connection

from nvflare.apis.event_type import EventType
from nvflare.apis.executor import Executor
from nvflare.apis.fl_constant import ReturnCode
from nvflare.apis.fl_context import FLContext
from nvflare.apis.impl.controller import Controller
from nvflare.apis.shareable import Shareable, make_reply
from nvflare.apis.signal import Signal

from counterfoil.federated.flare.process import MAILBOX, POLL_SECONDS
from counterfoil.federated.wire import MOST_BYTES

TOPIC, BODY, NUMBER = "counterfoil", "body", "number"
# A bank answers within HOLD_SECONDS, if only to say that it is still at work, so silence means that it is lost.
HOLD_SECONDS = 2
SILENCE_SECONDS = 15
START_SECONDS = 120  # for a bank's job process to come up


class CoordinatorRelay(Controller):
    """Reads a request from `train`, and writes back each bank's reply: an empty one if the bank is lost."""

    def __init__(self, banks: list[str], mailbox: str) -> None:
        super().__init__()
        self._banks, self._mailbox = banks, mailbox
        self._number = 0

    def start_controller(self, fl_ctx: FLContext) -> None:
        self._engine = fl_ctx.get_engine()

    def stop_controller(self, fl_ctx: FLContext) -> None:
        """There is nothing to release."""

    def control_flow(self, abort_signal: Signal, fl_ctx: FLContext) -> None:
        # The job ends when `train` hangs up.
        with suppress(EOFError, OSError), Client(self._mailbox) as train, ThreadPoolExecutor(len(self._banks)) as pool:
            while not abort_signal.triggered:
                ask = partial(self._ask, train, train.recv_bytes())
                self._number += 1
                for reply in pool.map(ask, self._banks):
                    train.send_bytes(reply)

    def _ask(self, train: Connection, body: bytes, bank: str) -> bytes:
        patient_until = time.monotonic() + (START_SECONDS if self._number == 1 else 0)
        while not train.poll():  # during a round, the only news from `train` is that it has gone
            with self._engine.new_context() as fl_ctx:
                request = Shareable({NUMBER: self._number, BODY: body})
                replies = self._engine.send_aux_request([bank], TOPIC, request, SILENCE_SECONDS, fl_ctx, optional=True)
            reply = (replies or {}).get(bank)
            if reply is not None and reply.get_return_code() == ReturnCode.OK:
                patient_until = 0
                if BODY in reply:
                    return reply[BODY] if isinstance(reply[BODY], bytes) and len(reply[BODY]) <= MOST_BYTES else b""
            elif time.monotonic() > patient_until:
                break
            else:
                time.sleep(POLL_SECONDS)
        return b""


class BankRelay(Executor):
    """Hands each request to `join`. It takes no arguments, so a job has no say in where that is."""

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.Lock()
        self._asked: tuple[int, Connection] | None = None

    def handle_event(self, event_type: str, fl_ctx: FLContext) -> None:
        if event_type == EventType.START_RUN:
            fl_ctx.get_engine().register_aux_message_handler(TOPIC, self._answer)

    def execute(self, task_name: str, shareable: Shareable, fl_ctx: FLContext, abort_signal: Signal) -> Shareable:
        return make_reply(ReturnCode.TASK_UNKNOWN)

    def _answer(self, topic: str, request: Shareable, fl_ctx: FLContext) -> Shareable:
        with self._lock:
            if self._asked is None or self._asked[0] != request[NUMBER]:
                self._asked = request[NUMBER], Client(os.environ[MAILBOX])
                self._asked[1].send_bytes(request[BODY])
            join = self._asked[1]
            if not join.poll(HOLD_SECONDS):
                return Shareable()
            self._asked = None
            with join:
                return Shareable({BODY: join.recv_bytes()})
