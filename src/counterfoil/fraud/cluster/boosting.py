"""Growing trees with XGBoost's own Dask support, which by itself does not outlive a worker."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import dask.array as da
import numpy as np
import xgboost as xgb
from distributed.comm import get_address_host
from xgboost import dask as dxgb
from xgboost.collective import Config

from counterfoil.cluster.connection import await_workers
from counterfoil.cluster.workers import Cluster
from counterfoil.errors import CounterfoilError
from counterfoil.fraud.bins import Rows
from counterfoil.fraud.boosting import Grow
from counterfoil.fraud.spread import Spread

log = logging.getLogger(__name__)

ATTEMPTS = 3
SECONDS_FOR_PEERS = 120  # that a worker waits for the others, which may have died or be busy with another's jobs
SECONDS_TO_SETTLE = 2  # for the scheduler to notice who is gone


def growing_on_cluster(
    codes: Spread, columns: int, rows: Rows, parameters: dict[str, Any], layout: dict[str, Any]
) -> Grow:
    """Each call starts from the trees of the last, so a lost worker costs only the trees of one call."""
    client = codes.cluster.client
    shapes = ((size, columns) for size in codes.sizes.tolist())
    table = da.concatenate([da.from_delayed(*own, dtype=np.uint8) for own in zip(codes.blocks, shapes, strict=True)])
    label, weight = (da.from_array(own, table.chunks[:1]) for own in (rows.fraud, rows.weight.astype(np.float32)))
    # Left to itself the tracker guesses an address, which may be open to a network that the scheduler is not.
    host = get_address_host(client.scheduler_info()["address"])
    network = Config(timeout=SECONDS_FOR_PEERS, tracker_host_ip=host, tracker_timeout=SECONDS_FOR_PEERS)
    booster: xgb.Booster | None = None

    def carried_on(rounds: int) -> xgb.Booster:
        done = 0 if booster is None else booster.num_boosted_rounds()
        with client.as_current():
            matrix = dxgb.DaskQuantileDMatrix(client, table, label, weight=weight, **layout)
            own = parameters | {"seed": parameters["seed"] + done}  # or each call would draw the same samples
            return dxgb.train(client, own, matrix, rounds - done, xgb_model=booster, coll_cfg=network)["booster"]

    def grow(rounds: int) -> xgb.Booster:
        nonlocal booster
        booster = _retried(codes.cluster, lambda: carried_on(rounds))
        return booster

    return grow


def _retried(cluster: Cluster, train: Callable[[], xgb.Booster]) -> xgb.Booster:
    for attempt in range(ATTEMPTS):
        if attempt:
            log.warning("Training on the cluster broke off, as it does when a worker is lost. Trying again.")
            time.sleep(SECONDS_TO_SETTLE)
            await_workers(cluster.client)
        # XGBoost waits for ever once no worker is left. So it waits in a thread that the process can leave behind.
        outcome: Any = Future()
        threading.Thread(target=_settle, args=(outcome, train), daemon=True).start()
        if isinstance(found := cluster.result(outcome), xgb.Booster):
            return found
    raise CounterfoilError(
        f"Training on the cluster broke off {ATTEMPTS} times, last with {type(found).__name__}. The workers may be "
        "short of memory, or unable to reach each other's ports. See their logs."
    ) from found


def _settle(outcome: Future[Any], train: Callable[[], xgb.Booster]) -> None:
    try:
        outcome.set_result(train())
    except BaseException as error:  # a lost worker shows as an error of Dask, of XGBoost or of Python itself
        outcome.set_result(error)
