"""The model card and the comparison of rebalancing methods."""

import copy
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from counterfoil.files.atomic import check_output
from counterfoil.files.source import load
from counterfoil.fraud.compare import compare, pairs_to_compare
from counterfoil.fraud.settings import Settings
from counterfoil.report import fraud as views
from counterfoil.report.page import write_text


class Results:
    view: views.View

    def __init__(self, results: dict[str, Any], source: Any) -> None:
        self._results, self._source = results, source

    def to_dict(self) -> dict[str, Any]:
        """Every figure, as plain data."""
        return copy.deepcopy(self._results)

    def to_json(self, path: str | Path | None = None) -> str:
        """The same as JSON, which is also written to `path` if one is given."""
        return self._saved(json.dumps(self._results, indent=2) + "\n", path)

    def to_html(self, path: str | Path | None = None) -> str:
        """One page that loads nothing from the network, which is also written to `path` if one is given."""
        return self._saved(self.view.html(self._results), path)

    def show(self) -> None:
        """Print the main figures."""
        self.view.show(self._results)

    def _saved(self, text: str, path: str | Path | None) -> str:
        if path is not None:
            check_output(path, self._source if isinstance(self._source, list) else [self._source])
            write_text(text, path)
        return text


class ModelCard(Results):
    """A detector's features, splits, test figures, calibration, error rates by segment and limits."""

    view = views.CARD


class Comparison(Results):
    """Each pair of detector and rebalancer on the same folds, and what to do."""

    view = views.COMPARISON

    @property
    def verdict(self) -> str:
        """Whether to rebalance, and why."""
        return "{answer}. {why}".format(**self._results["verdict"])


def compare_rebalancers(
    data: Any, *, rebalancers: Sequence[str] | None = None, detectors: Sequence[str] | None = None, **options: Any
) -> Comparison:
    """Find out whether rebalancing helps on `data`. "none" and "weights" are always among the rebalancers.

    `options` are the settings of `FraudDetector`, and roles and reading options as for `read`.
    """
    settings = Settings.of(**{name: options.pop(name) for name in Settings.model_fields if name in options})
    pairs = pairs_to_compare(settings, *([own] if isinstance(own, str) else own for own in (rebalancers, detectors)))
    source = load(data, **options)
    return Comparison(compare(source.frame, source.schema, settings, pairs), source.place)
