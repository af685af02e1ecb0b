"""A FLARE admin session that submits one job once its banks are connected, and reports how that went."""

import json
import sys
import time
from pathlib import Path

from nvflare.apis.job_def import JobMetaKey, RunStatus
from nvflare.fuel.flare_api.flare_api import Session, new_secure_session

from counterfoil.federated.flare.process import POLL_SECONDS, report

LOGIN_SECONDS = 60.0
ABSENT_SECONDS = 8  # since a bank's last heartbeat


def await_banks(session: Session, banks: list[str]) -> None:
    while True:
        heard = {client.name: client.last_connect_time for client in session.get_connected_client_list()}
        absent = [bank for bank in banks if heard.get(bank, 0) < time.time() - ABSENT_SECONDS]
        report("absent", " ".join(absent))
        if not absent:
            return
        time.sleep(POLL_SECONDS)


def follow(session: Session, job: str) -> None:
    while not (meta := session.get_job_meta(job))[JobMetaKey.STATUS.value].startswith("FINISHED"):
        time.sleep(POLL_SECONDS)
    outcomes = meta.get(JobMetaKey.JOB_DEPLOY_DETAIL.value, [])
    refusals = [
        outcome.replace("NVFLARE_ERROR: ", "")
        for outcome in outcomes
        if ": " in outcome and not outcome.endswith((": OK", "(deployment timeout)"))
    ]
    if refusals and meta[JobMetaKey.STATUS.value] == RunStatus.FAILED_TO_RUN:
        report("refused", "; ".join(refusals))


def main(job: Path) -> None:
    session = new_secure_session("", str(Path.cwd()), timeout=LOGIN_SECONDS)  # the certificate names the user
    await_banks(session, json.loads((job / "meta.json").read_text())["deploy_map"]["bank"])
    follow(session, session.submit_job(str(job)))


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    finally:
        report("ended")  # FLARE's threads would keep the process alive after an error
