#!/bin/sh
# Both stages and the baseline on the four suites, then their Swap forms, then the table. Finished steps are skipped.
# sh configs/libero/run.sh DEMONSTRATIONS OUTPUT [further options for lerobot-train]
set -eu
configs=$(dirname "$0") demos=$1 out=$2
shift 2
last=checkpoints/last/pretrained_model

train() {
    folder=$out/$suite/$1 config=$configs/$1.yaml
    shift
    if [ -f "$folder.done" ]; then
        return
    elif [ -d "$folder/$last" ]; then
        lerobot-train --resume=true --config_path="$folder/$last/train_config.json"
    else
        lerobot-train --config_path="$config" --dataset.repo_id="local/$suite" --dataset.root="$out/$suite/data" \
            --output_dir="$folder" "$@"
    fi
    touch "$folder.done"
}

for suite in libero_spatial libero_object libero_goal libero_10; do
    [ -d "$out/$suite/data" ] ||
        lerobot-vista convert-libero --source="$demos/$suite" --repo_id="local/$suite" --root="$out/$suite/data"
    train field "$@"
    train vistavla --policy.field="$out/$suite/field/$last" "$@"
    train baseline "$@"
    for method in baseline vistavla; do
        for task in "$suite" "${suite}_swap"; do
            [ -f "$out/eval/$method/$task/eval_info.json" ] ||
                lerobot-eval --policy.path="$out/$suite/$method/$last" --env.type=vista_libero --env.task="$task" \
                    --eval.n_episodes=50 --eval.batch_size=5 --output_dir="$out/eval/$method/$task"
        done
    done
done
lerobot-vista libero-table --baseline="$out/eval/baseline" --candidate="$out/eval/vistavla"
