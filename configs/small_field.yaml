# Stage I alone.
# lerobot-train --config_path=configs/small_field.yaml --dataset.repo_id=me/sponge
policy:
  type: vista_field
  preset: small
batch_size: 8
steps: 20000
accelerator:
  mixed_precision: bf16
