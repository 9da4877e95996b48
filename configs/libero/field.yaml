# Stage I for one suite, or for all four converted together.
# lerobot-train --config_path=configs/libero/field.yaml --dataset.repo_id=me/libero_object
policy:
  type: vista_field
  preset: paper
batch_size: 8
steps: 40000
save_freq: 10000
accelerator:
  mixed_precision: bf16
