"""Run one peer of `counterfoil evaluate`. `evaluation.py` starts it, in the peer's environment."""

import json
import random
import sys
from pathlib import Path
from statistics import fmean

import pandas as pd

ATTACKS = 1000
SECRETS = SPLITS = 5


def sdmetrics(train, holdout, twin, request):
    from sdmetrics.reports.single_table import QualityReport

    report = QualityReport()
    columns = {name: {"sdtype": sdtype} for name, sdtype in request["sdtypes"].items()}
    report.generate(train, twin, {"columns": columns}, verbose=False)
    scores = report.get_properties().set_index("Property")["Score"]
    return {"column_shapes": scores["Column Shapes"], "pair_trends": scores["Column Pair Trends"]}


def anonymeter(train, holdout, twin, request):
    from anonymeter.evaluators import InferenceEvaluator, LinkabilityEvaluator, SinglingOutEvaluator

    names = list(train.columns)
    files = {"ori": train, "syn": twin, "control": holdout}
    singling = SinglingOutEvaluator(**files, n_attacks=ATTACKS, n_cols=4, max_attempts=50 * ATTACKS, seed=0)
    splits = [random.Random(seed).sample(names, len(names)) for seed in range(SPLITS)]
    linking = [
        LinkabilityEvaluator(**files, n_attacks=ATTACKS, aux_cols=(split[::2], split[1::2]), n_neighbors=3)
        for split in splits
    ]
    guessing = [
        InferenceEvaluator(**files, n_attacks=ATTACKS, secret=secret, aux_cols=[n for n in names if n != secret])
        for secret in names[:: max(len(names) // SECRETS, 1)]
    ]
    return {
        "singling_out": singling.evaluate(mode="multivariate").risk().value,
        "linkage": fmean(attack.evaluate(n_jobs=1).risk().value for attack in linking),
        "attribute_inference": fmean(attack.evaluate(n_jobs=1).risk().value for attack in guessing),
    }


def mostlyai_qa(train, holdout, twin, request):
    from mostlyai import qa

    path, _ = qa.report(trn_tgt_data=train, hol_tgt_data=holdout, syn_tgt_data=twin, tgt_context_key=request["account"])
    return {"report_bytes": path.stat().st_size}


PEERS = {"sdmetrics": sdmetrics, "anonymeter": anonymeter, "mostlyai-qa": mostlyai_qa}

if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    train, holdout, *twins = (pd.read_parquet(path) for path in request["files"])
    answers = [PEERS[request["peer"]](train, holdout, twin, request) for twin in twins]
    Path("answers.json").write_text(json.dumps(answers))
