"""The groups of options that the `federate` commands share: a job's terms, and how a bank's file is read."""

from counterfoil.cli.groups import option, with_group
from counterfoil.cli.options import DATA_OPTIONS, READING

PRIVACY, TRAINING = "Privacy", "Training"

JOB_OPTIONS = {
    "epsilon": option("--epsilon", float, "E", "What the job costs each bank. 1 if left out.", PRIVACY),
    "delta": option("--delta", float, "D", "The guarantee's delta. 1e-6 if left out.", PRIVACY),
    "model": option("--model", str, "network|trees", "The first if left out.", TRAINING),
    "rounds": option("--rounds", int, "N", "60 for the network and 20 for trees if left out.", TRAINING),
    "local_steps": option("--local-steps", int, "N", "A bank's steps in each round. 1 if left out.", TRAINING),
    "sampling_rate": option("--sampling-rate", float, "Q", "The share of units in a step. 0.2 if left out.", TRAINING),
    "clipping": option("--clipping", str, "fixed|adaptive", "Adaptive follows each layer's gradients.", TRAINING),
    "importance": option("--importance", bool, None, "Put less noise on the weights that matter most.", TRAINING),
    "aggregation": option("--aggregation", str, "mean|robust", "Robust withstands a minority of bad banks.", TRAINING),
    "label_delay": option("--label-delay", str, "7d", "How long a label takes to be known, in a ledger.", TRAINING),
    "seed": option("--seed", int, "N", "Of splits and first weights. Privacy noise is never seeded.", TRAINING),
}
# The public schema settles the roles.
READING_OPTIONS = {
    name: given for name, given in DATA_OPTIONS.items() if given.__metadata__[0].rich_help_panel == READING
}

with_job_options = with_group(JOB_OPTIONS, "terms")
with_reading_options = with_group(READING_OPTIONS, "reading")
