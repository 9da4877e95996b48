# All four phases in one run.
# lerobot-train --config_path=configs/small.yaml --dataset.repo_id=me/sponge
policy:
  type: vistavla
  preset: small
batch_size: 8
steps: 50000
accelerator:
  mixed_precision: bf16
