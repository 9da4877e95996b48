# All four phases in one run.
# lerobot-train --config_path=configs/nano.yaml --dataset.repo_id=me/sponge
policy:
  type: vistavla
  preset: nano
batch_size: 8
steps: 4000
num_workers: 0
