"""The network's shape and inputs, from the survey.

Noise falls on every weight alike, so what can be learned depends on how many frauds there are to outweigh it. With
many, the network has a hidden layer and two inputs a number. With few it is linear, and has one.
"""

from itertools import pairwise

import numpy as np
from scipy.special import logit

from counterfoil.arrays import Array
from counterfoil.federated.job import Job
from counterfoil.federated.survey import TAIL, Feature, Survey
from counterfoil.fraud.bins import BLANK
from counterfoil.fraud.shared import CODES, LARGEST, MOST_INPUTS, Network
from counterfoil.privacy.accounting import gaussian_multiplier

PLENTY = 200  # rows of the rarer class, in deviations of the whole job's noise
HIDDEN = [16]
NORM, RADIUS = 1.75, 5.25  # of a typical row of inputs, and of the longest
MOST_CATEGORIES = 64
FARTHEST = 8.0  # spreads from the median
BEND, FARTHEST_BENT, FARTHEST_SIZE = 0.75, 16.0, 3.0
SAFE_SIDE, KEPT_ALONG, SHIFT = 0.15, 0.45, 0.7 * NORM


def first_network(job: Job, survey: Survey) -> Network:
    rarer = survey.units * min(survey.fraud_rate, 1 - survey.fraud_rate)
    plenty = rarer * survey.banks**0.5 > PLENTY * gaussian_multiplier(job.epsilon, job.delta)
    inputs = [(place, table) for place, feature in enumerate(survey.features) for table in _tables(feature, plenty)]
    places, tables = (np.array(part) for part in zip(*inputs[:MOST_INPUTS] or [(0, np.zeros(CODES))], strict=True))
    rng, hidden = np.random.default_rng(job.seed), HIDDEN * bool(plenty)
    layers = [
        np.vstack([rng.normal(0, plenty * before**-0.5, (before, after)), np.zeros(after)])
        for before, after in pairwise([len(places), *hidden, 1])
    ]
    layers[-1][-1] = logit(survey.fraud_rate)
    return Network(
        columns=len(survey.features),
        places=places,
        tables=_standard(tables, survey, places),
        radius=RADIUS,
        axis=np.zeros(len(places)),
        hidden=hidden,
        weights=np.concatenate([layer.ravel() for layer in layers]),
    )


def refocused(network: Network, survey: Survey) -> Network:
    """A linear model that has found which way fraud lies, with inputs that spend the clipping norm on what is left.

    A number's safe side is flattened. The rows that are still in doubt all lie far along the weights, so that
    direction is shrunk and its origin moved towards them.
    """
    slopes, bias = network.weights[:-1].astype(float), network.weights[-1]
    is_number = np.array([survey.features[place].bins.edges is not None for place in network.places])
    tables = network.tables - network.tables[:, [BLANK // 2]]
    tables = np.where(is_number[:, None] & (tables * slopes[:, None] < 0), SAFE_SIDE * tables, tables)
    along = slopes / max(float(np.linalg.norm(slopes)), 1e-9)
    changed = {
        "tables": _standard(tables, survey, network.places) - SHIFT * along[:, None],
        "axis": along * (1 - KEPT_ALONG) ** 0.5,
        "weights": np.append(slopes / KEPT_ALONG, bias + SHIFT * slopes @ along).clip(-LARGEST, LARGEST),
    }
    return Network(**vars(network) | changed)


def _tables(feature: Feature, plenty: bool) -> list[Array]:
    """The inputs that one feature gives, each as its value for every code."""
    codes = np.arange(CODES)
    if feature.bins.edges is None:
        common = np.argsort(-feature.shares, kind="stable")[:MOST_CATEGORIES]
        return [(codes == code) * 1.0 for code in common if feature.shares[code]]
    place = np.append(np.linspace(-TAIL, TAIL, BLANK), 0)
    tables = [np.sinh(place).clip(-FARTHEST, FARTHEST)]
    if plenty:
        bent = (np.sinh(BEND * place) / BEND).clip(-FARTHEST_BENT, FARTHEST_BENT)
        tables = [bent, np.abs(bent).clip(0, FARTHEST_SIZE)]
    return tables + [(codes == BLANK) * 1.0] * bool(feature.shares[BLANK])


def _standard(tables: Array, survey: Survey, places: Array) -> Array:
    """Centred, and scaled together to `NORM`."""
    shares = np.array([feature.shares for feature in survey.features])[places]
    shares = shares / shares.sum(axis=1, keepdims=True).clip(1e-9)
    tables = tables - (tables * shares).sum(axis=1, keepdims=True)
    return tables * NORM / max(1, (tables**2 * shares).sum()) ** 0.5
