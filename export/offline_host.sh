#!/usr/bin/env bash
# Everything for a GPU host that has torch and cuda-bindings, but no network.
#   export/offline_host.sh pack DATA    here: label the photographs, and pack them and a few wheels into offline/
#   export/offline_host.sh run [OUT]    there: the acceptance run, the shipped models, then the paper's. It resumes.
set -euo pipefail
cd "$(dirname "$0")/.."
HOST_PYTHON="${HOST_PYTHON:-3.12}"
# For every run of training. With `--set schedule.steps=1` and the like, a CPU can rehearse it all.
OPTIONS="${OPTIONS:---workers 6}"

pack() {
    make -f train/Makefile DATA="$1" labels
    python3 -m pip download --quiet --only-binary=:all: --python-version "$HOST_PYTHON" --dest offline pydantic cachetools platformdirs
    cp "$(python3 -c "import huggingface_hub as hub; print(hub.hf_hub_download('timm/resnet18.a1_in1k', 'model.safetensors'))")" offline/resnet18.safetensors
    tar -czh -C "$1" --exclude=cache labelled no_face wider 300w | split -b 30M - offline/data.
}

run() {
    local data=runs/data failed=0
    python3 -m pip install --quiet --no-index --no-deps --upgrade --target runs/packages offline/*.whl
    export PYTHONPATH="$PWD:$PWD/runs/packages"
    mkdir -p "$data" && cat offline/data.* | tar -xz -C "$data"
    python3 export/acceptance.py "${1:-out/gpu}" || echo "The acceptance run failed. Training goes on."
    make --keep-going -j2 -f train/Makefile RECIPES=gpu MMDN_RT="python3 -m mmdn_rt" DATA="$data" OPTIONS="$OPTIONS" TRUNK=offline/resnet18.safetensors \
        || failed=1
    # shellcheck disable=SC2086
    python3 -m mmdn_rt train train/paper_300w --data "$data/300w" --out runs/paper --set schedule.cuda_graph=true $OPTIONS
    return "$failed"
}

case "${1:-}" in
    pack | run) "$@" ;;
    *) sed -n '2,4s/^# //p' "$0" && exit 2 ;;
esac
