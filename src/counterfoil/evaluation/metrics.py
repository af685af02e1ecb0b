"""Every metric, in the order of the report. A new one is a function of a twin, and a line here."""

from dataclasses import dataclass

from counterfoil.evaluation import (
    attacks,
    behaviour,
    closeness,
    copies,
    dependence,
    detection,
    discrepancy,
    shapes,
    texts,
    utility,
    validity,
)
from counterfoil.evaluation.contrast import Measure
from counterfoil.evaluation.results import Purpose


@dataclass(frozen=True)
class Metric:
    """`limit` is the default for the largest gap to real data. Without one, the metric decides no verdict."""

    measure: Measure
    title: str
    meaning: str
    limit: float | None = None
    percent: bool = False
    also_for: tuple[Purpose, ...] = ()
    optional: bool = False  # whether a verdict can pass when this could not be measured
    verbatim: bool = False  # whether the default limit tightens where real people seldom match each other
    excuses_chance: bool = True  # whether a gap over the limit passes if chance can explain it


@dataclass(frozen=True)
class Section:
    title: str
    purpose: Purpose
    summary: str
    metrics: dict[str, Metric]


def _share(measure: Measure, title: str, meaning: str, limit: float | None = None, optional: bool = False) -> Metric:
    return Metric(measure, title, meaning, limit, percent=True, optional=optional)


def _verbatim(measure: Measure, title: str, meaning: str, limit: float) -> Metric:
    return Metric(measure, title, meaning, limit, percent=True, verbatim=True)


VALIDITY = {
    "types": _share(validity.types, "Wrong type", "A fraction in a whole number or a minor unit, or an infinity.", 0),
    "blanks": _share(validity.blanks, "New blanks", "A blank in a column that has none.", 0),
    "signs": _share(validity.signs, "Wrong sign", "A sign that the column never has.", 0),
    "ranges": _share(validity.ranges, "Out of range", "Outside the real range, or a closed list of values.", 0.02),
    "rules": _share(validity.rules, "Broken rules", "Breaks an exact rule of the real data.", 0),
    "unique_keys": _share(validity.unique_keys, "Repeated keys", "Repeats an identifier that is unique.", 0),
    "account_attributes": _share(
        validity.account_attributes, "Changing attributes", "Changes what is fixed for an account.", 0
    ),
    "time_order": _share(validity.time_order, "Out of time order", "Goes against the order of the account's rows.", 0),
    "reconciliation": _share(
        validity.reconciliation, "Unreconciled balances", "Not the last balance plus the amount.", 0
    ),
}
FIDELITY = {
    "column_shapes": Metric(
        shapes.column_shapes,
        "Column shapes",
        "1 less KS or total variation, over all columns. Best: 1.",
        0.1,
        also_for=("testing",),
    ),
    "worst_column": Metric(
        shapes.worst_column, "Worst column", "The same for the worst shape or share of blanks.", 0.3
    ),
    "chi_square": Metric(
        shapes.chi_square_effect, "Chi-square effect", "Mean Cramér's V between bin and file. Best: 0."
    ),
    "pair_trends": Metric(
        dependence.pair_trends,
        "Pair trends",
        "Strongly related pairs, as SDMetrics scores them; one extreme value can move it. Best: 1.",
    ),
    "dependence": Metric(
        dependence.dependence_kept, "Dependence kept", "1 as in real data, 0 as in shuffled columns.", 0.5
    ),
    "three_way": Metric(
        dependence.three_way_marginals, "Three-way marginals", "1 less total variation in triples. Best: 1.", 0.15
    ),
    "detection": Metric(
        detection.row_detection, "Detection AUC", "Boosted trees tell the rows from real ones. Best: 0.5.", 0.3
    ),
    "mmd": Metric(discrepancy.mmd, "Squared MMD", "Gaussian-kernel distance between the files. Best: 0."),
    "correlation_difference": Metric(
        dependence.correlation_difference, "Correlation difference", "Summed over pairs of numbers. Best: 0."
    ),
}
BEHAVIOUR = {
    "gaps": Metric(behaviour.gaps, "Gaps", "Time between an account's rows.", 0.2),
    "day_of_month": Metric(behaviour.day_of_month, "Day of month", "Paydays and month ends.", 0.2),
    "weekday": Metric(behaviour.weekday, "Weekday", "Working days and weekends.", 0.2),
    "hour": Metric(behaviour.hour, "Hour", "Time of day.", 0.2),
    "activity": Metric(behaviour.activity, "Activity", "Rows in an account."),
    "kind_pairs": Metric(behaviour.kind_sequences(2), "Kind 2-grams", "Which kind of transaction follows which.", 0.2),
    "kind_triples": Metric(behaviour.kind_sequences(3), "Kind 3-grams", "The same for runs of three."),
    "cadence": Metric(behaviour.cadence, "Recurring payments", "Days until a party and amount come again."),
    "monthly_payments": _share(
        behaviour.monthly_payments, "Monthly payments", "Rows that repeat one of a month before.", 0.1
    ),
    "balances": Metric(behaviour.balances, "Balances", "The balance after each row."),
    "overdrafts": _share(behaviour.overdrafts, "Overdrafts", "Rows that leave the balance under zero."),
    "party_loyalty": Metric(behaviour.loyalty, "Party loyalty", "How often the account has met the party before.", 0.2),
    "bursts": Metric(behaviour.bursts, "Bursts", "How unevenly an account's rows are spaced."),
    "busy_hours": _share(behaviour.busy_hours, "Velocity: 3 in an hour", "Rows that would set off this rule."),
    "busy_days": _share(behaviour.busy_days, "Velocity: 5 in a day", "Rows that would set off this rule."),
    "sudden_amounts": _share(
        behaviour.sudden_amounts, "Velocity: 5 times the mean", "Against the account's earlier amounts."
    ),
    "account_detection": Metric(
        detection.account_detection,
        "Account detection AUC",
        "Trees tell whole accounts from real ones. Best: 0.5.",
        0.4,
        optional=True,
    ),
}
UTILITY = {
    "utility": Metric(
        utility.skill_kept(utility.label),
        "Skill kept",
        "Gain over guessing, as a share of real data's. Best: 1.",
        0.2,
        excuses_chance=False,
    ),
    "trained_on_twin": Metric(
        utility.trained_on(utility.label, with_real=False),
        "Trained on the twin",
        "The yardstick is trained on real data.",
    ),
    "trained_on_both": Metric(
        utility.trained_on(utility.label, with_real=True), "Trained on both", "The twin added to the real data."
    ),
    "label_signal": Metric(
        utility.label_signal,
        "Label signal kept",
        "A real model's skill on the twin, against on real rows. Best: 1.",
        0.5,
        optional=True,
    ),
    "kind_utility": Metric(
        utility.skill_kept(utility.kind),
        "Skill kept: kind",
        "A transaction's kind from its text and other columns.",
        0.2,
        excuses_chance=False,
    ),
    "kind_trained_on_twin": Metric(
        utility.trained_on(utility.kind, with_real=False),
        "Trained on the twin: kind",
        "The yardstick is trained on real data.",
    ),
    "kind_trained_on_both": Metric(
        utility.trained_on(utility.kind, with_real=True), "Trained on both: kind", "The twin added to the real data."
    ),
    "model_ranking": Metric(
        utility.model_ranking, "Model ranking", "Pairs of five models that rank as on real data. Best: 1."
    ),
}
PRIVACY = {
    "exact_copies": _verbatim(
        copies.exact_copies, "Exact copies", "Rows equal to one person's, identifiers aside.", 0.005
    ),
    "near_copies": _share(
        closeness.near_copies, "Near copies", "Four times nearer to one real person than to the next.", 0.01
    ),
    "copied_accounts": _share(copies.copied_accounts, "Copied accounts", "Histories equal to a real one.", 0),
    "copied_runs": _share(
        copies.copied_runs, "Copied runs", "Four different amounts in a row, as in one real account.", 0.005
    ),
    "nearest_share": Metric(
        closeness.nearest_share,
        "Nearest-record share",
        "Nearer to the training data than to the holdout. Best: 0.5.",
        0.05,
    ),
    "membership": Metric(
        closeness.membership("everyone"), "Membership inference AUC", "Tells who was trained on. Best: 0.5.", 0.05
    ),
    "information": Metric(
        closeness.membership_information, "Mutual information", "Bits learned about who was trained on. Best: 0.", 0.02
    ),
    "reidentification": _share(
        closeness.reidentification("everyone"),
        "Re-identification risk",
        "People more like a twin record than like anyone real.",
        0.05,
    ),
    "attribute_inference": _share(
        attacks.attribute_inference, "Attribute inference", "A hidden column guessed from the others.", 0.05
    ),
    "singling_out": _share(
        attacks.singling_out, "Singling out", "One-person descriptions that the twin gives away.", 0.05
    ),
    "linkage": _share(attacks.linkage, "Linkage", "Two halves of a record joined through the twin.", 0.05),
    "known_payments": _share(
        attacks.known_payments, "Known payments", "Three of them pick out one twin account.", 0.05
    ),
    "leaked_texts": _verbatim(
        texts.leaked_texts, "Leaked rare texts", "Values of under 5 people that are in the twin.", 0.01
    ),
    "leaked_words": _verbatim(
        texts.leaked_words, "Leaked rare words", "The same for single words, such as surnames.", 0.01
    ),
    "leaked_identifiers": _verbatim(
        texts.leaked_identifiers, "Leaked identifiers", "The same for card numbers and the like.", 0.01
    ),
    "outlier_membership": Metric(
        closeness.membership("outliers"),
        "Outliers: membership AUC",
        "The most unusual 5% of people.",
        0.1,
        optional=True,
    ),
    "outlier_reidentification": _share(
        closeness.reidentification("outliers"),
        "Outliers: re-identification",
        "The most unusual 5% of people.",
        0.1,
        optional=True,
    ),
    "victim_membership": Metric(
        closeness.membership("victims"),
        "Victims: membership AUC",
        "People with the label's rarer value, such as fraud.",
        0.1,
        optional=True,
    ),
    "victim_reidentification": _share(
        closeness.reidentification("victims"),
        "Victims: re-identification",
        "People with the label's rarer value, such as fraud.",
        0.1,
        optional=True,
    ),
}

SECTIONS = {
    "validity": Section("Validity", "testing", "The share of rows that the real data could not hold.", VALIDITY),
    "fidelity": Section("Fidelity", "training", "How like the real data the twin is.", FIDELITY),
    "behaviour": Section(
        "Ledger behaviour",
        "training",
        "A score that is not a share or an AUC is 1 less the total variation from the real data. Best: 1.",
        BEHAVIOUR,
    ),
    "utility": Section(
        "Utility",
        "training",
        "How well models learn from the twin. Each model trained on it is tested on the holdout.",
        UTILITY,
    ),
    "privacy": Section(
        "Privacy",
        "sharing",
        "Each attack also runs on real data that the generator never saw. Only success beyond that is a leak.",
        PRIVACY,
    ),
}
METRICS = {key: metric for section in SECTIONS.values() for key, metric in section.metrics.items()}
