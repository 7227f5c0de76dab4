#!/usr/bin/env bash
# On a GPU host with no network, after export/pack_offline.py: the acceptance run, then training.
#   export/run_offline.sh [STAGE ...]    the stages are check, accurate and paper; the default is all
# Results go to $OUT. A training stage stops after $LIMIT seconds, and resumes if it is run again.
set -uo pipefail
cd "$(dirname "$0")/.."
OUT="${OUT:-out/gpu}" LIMIT="${LIMIT:-540}" WORK=runs/offline
mkdir -p "$OUT" "$WORK/data"
[ -d "$WORK/packages" ] || python3 -m pip install --quiet --no-index --no-deps --target "$WORK/packages" offline/wheels/*.whl
[ -d "$WORK/data/300w" ] || tar -xzf offline/data.tar.gz -C "$WORK/data"
export PYTHONPATH="$PWD:$PWD/$WORK/packages"

train() {
    local name="$1" recipe="$2" data="$3"
    shift 3
    timeout "$LIMIT" python3 -m mmdn_rt.train "train/$recipe" --data "$data" --out "$WORK/$name" "$@"
    cp "$WORK/$name/log.jsonl" "$OUT/$name.jsonl" && cp "$WORK/$name/$name.safetensors" "$OUT/"
}

status=0
for stage in ${*:-check accurate paper}; do
    case "$stage" in
        check) python3 export/acceptance.py "$OUT" ;;
        # With no network there are no ImageNet weights, so the trunk starts from random ones.
        accurate) train accurate accurate "$WORK/data" --set pretrained_trunk= --set batch.labelled=96 \
            --set batch.negatives=16 --set schedule.steps=15000 --set schedule.compile=false ;;
        paper) train paper paper_300w "$WORK/data/300w" --set schedule.checkpoint_every=500 ;;
        *) echo "There is no stage $stage." && false ;;
    esac || status=1
done
exit "$status"
