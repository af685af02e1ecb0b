"""Refusing, before any data is read, methods and options that do not go together."""

from collections.abc import Collection

from counterfoil.errors import CounterfoilError
from counterfoil.fraud.boosting import check_gpu
from counterfoil.fraud.classifiers import DETECTORS
from counterfoil.fraud.rebalance import generator_named, needs_ledger, options_for
from counterfoil.fraud.settings import Settings, check_name


def check_methods(settings: Settings, detectors: Collection[str], rebalancers: Collection[str]) -> None:
    for name in detectors:
        check_name("detector", name, DETECTORS)
    boosts = any("xgboost" in DETECTORS[name].candidates for name in detectors)
    if not _check_neural(settings, rebalancers) and settings.gpu and not boosts:
        raise CounterfoilError("--device is for XGBoost and the neural rebalancers, and neither is used here.")
    if settings.gpu and boosts:
        check_gpu(settings.gpu)


def check_for_cluster(settings: Settings) -> None:
    """The GPUs are checked later, on the workers."""
    check_name("detector", settings.detector, DETECTORS)
    if settings.detector != "xgboost" or settings.encoder:
        asked = f"--encoder {settings.encoder}" if settings.encoder else f"the {settings.detector} detector"
        raise CounterfoilError(
            f"Only the xgboost detector without an encoder trains on a cluster, not {asked}. Train without "
            "--scheduler: any detector can score on a cluster."
        )
    if needs_ledger(settings.rebalance):
        raise CounterfoilError(
            f"The {settings.rebalance} generator learns from whole accounts on one machine, so it does not go with "
            "--scheduler. Choose a rebalancer for tables, such as smote or chain."
        )
    _check_neural(settings, [settings.rebalance])


def _check_neural(settings: Settings, rebalancers: Collection[str]) -> bool:
    """Whether any of them is neural. Those must be installed, and find their device."""
    neural = {name: found for name in rebalancers if (found := generator_named(name)) and found.is_neural}
    if settings.epochs and not neural:
        raise CounterfoilError("--epochs is for the neural rebalancers, such as vae-wgan, and none is used here.")
    for name, generator in neural.items():
        from counterfoil.generators.methods import choose
        from counterfoil.generators.settings import FitSettings

        choose(name, generator.shape, FitSettings(**options_for(name, settings)))
    return bool(neural)
