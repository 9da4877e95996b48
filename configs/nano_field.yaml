# Stage I alone.
# lerobot-train --config_path=configs/nano_field.yaml --dataset.repo_id=me/sponge
policy:
  type: vista_field
  preset: nano
batch_size: 4
steps: 1000
num_workers: 0
