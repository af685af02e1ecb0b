#!/bin/sh
# Make the peers' environment. Usage: benchmarks/install_peers.sh [FOLDER]
set -eu
folder="${1:-.venv-peers}"
python3 -m venv "$folder"
# Set TORCH_INDEX to an index of CPU builds to avoid downloading CUDA.
"$folder/bin/pip" install ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch==2.13.0
"$folder/bin/pip" install sdv==2.0.0 sdmetrics==0.32.0 opacus==1.6.0 accelerate datasets json-repair peft \
    'psutil<6' transformers model2vec phik plotly pydantic xxhash
# Without their dependencies, so that they keep the PyTorch installed above.
"$folder/bin/pip" install --no-deps mostlyai-engine==2.7.3 mostlyai-qa==1.10.11 xgrammar
