# Stage I alone.
# lerobot-train --config_path=configs/paper_field.yaml --dataset.repo_id=me/sponge
policy:
  type: vista_field
  preset: paper
batch_size: 8
steps: 40000
accelerator:
  mixed_precision: bf16
