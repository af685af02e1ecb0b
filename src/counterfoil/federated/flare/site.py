"""Our parts of FLARE's long-running server and client."""

import shlex
from pathlib import Path
from typing import Any

from nvflare.apis.app_validation import AppValidator
from nvflare.apis.event_type import EventType
from nvflare.apis.fl_component import FLComponent
from nvflare.apis.fl_constant import FLContextKey
from nvflare.apis.fl_context import FLContext
from nvflare.app_common.job_launcher.process_launcher import ProcessJobLauncher
from nvflare.fuel.f3.cellnet.defs import MessageHeaderKey, MessagePropKey, ReturnCode
from nvflare.fuel.f3.cellnet.fqcn import FQCN
from nvflare.fuel.f3.cellnet.utils import make_reply
from nvflare.fuel.f3.message import Message
from nvflare.utils.job_launcher_utils import get_client_job_args, get_server_job_args

from counterfoil.federated.flare.job import ADMIN, ONLY_INSTALLED_CODE, is_plain
from counterfoil.federated.flare.process import LAUNCHER, report


class JobLauncher(ProcessJobLauncher):
    """Starts job processes through our launcher, so that they are restrained like their parent."""

    def __init__(self, at_bank: bool) -> None:
        super().__init__()
        self._role = "bank-job" if at_bank else "server-job"
        self._names = (get_client_job_args if at_bank else get_server_job_args)(False, include_set_options=False)

    def get_command(self, job_meta: dict[str, Any], fl_ctx: FLContext) -> str:
        given = fl_ctx.get_prop(FLContextKey.JOB_PROCESS_ARGS)
        arguments = [word for name in self._names if name in given for word in given[name]]
        return shlex.join([*LAUNCHER, self._role, *arguments, "--set", *fl_ctx.get_prop(FLContextKey.ARGS).set])


class JobCheck(AppValidator):
    def __init__(self, at_bank: bool) -> None:
        self._at_bank = at_bank

    def validate(self, app_folder: str) -> tuple[str, dict[str, Any]]:
        if is_plain(Path(app_folder), at_bank=self._at_bank):
            return "", {}
        report("refused", ONLY_INSTALLED_CODE)
        return ONLY_INSTALLED_CODE, {}


class Gate(FLComponent):
    """On the server: keeps banks from reaching each other, since FLARE forwards any member's messages."""

    def handle_event(self, event_type: str, fl_ctx: FLContext) -> None:
        if event_type == EventType.SYSTEM_BOOTSTRAP:
            fl_ctx.get_engine().get_cell().core_cell.add_incoming_filter("*", "*", self.screen)

    @staticmethod
    def screen(message: Message) -> Message | None:
        """A reply stops the message."""
        peer = message.get_prop(MessagePropKey.COMMON_NAME)  # from TLS, so job processes have none
        ends = [
            FQCN.get_root(message.get_header(end)) for end in (MessageHeaderKey.ORIGIN, MessageHeaderKey.DESTINATION)
        ]
        if peer in (None, "N/A", ADMIN) or ends == [peer, FQCN.ROOT_SERVER]:
            return None
        return make_reply(ReturnCode.INVALID_REQUEST, "a bank talks only to the coordinator, in its own name")


class Herald(FLComponent):
    """Reports that the site is up and, on the server, each bank that connects."""

    def __init__(self) -> None:
        super().__init__()
        self._tokens: set[str] = set()

    def handle_event(self, event_type: str, fl_ctx: FLContext) -> None:
        if event_type == EventType.SYSTEM_START:
            report("started")
        elif event_type == EventType.CLIENT_HEARTBEAT_PROCESSED:
            for client in fl_ctx.get_engine().get_clients():
                if client.token not in self._tokens:
                    self._tokens.add(client.token)
                    report("connected", client.name)
