# All four phases in one run.
# lerobot-train --config_path=configs/paper.yaml --dataset.repo_id=me/sponge
policy:
  type: vistavla
  preset: paper
batch_size: 8
steps: 100000
accelerator:
  mixed_precision: bf16
