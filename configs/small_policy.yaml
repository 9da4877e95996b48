# Stage II on a trained field.
# lerobot-train --config_path=configs/small_policy.yaml --dataset.repo_id=me/sponge --policy.field=FIELD
policy:
  type: vistavla
  preset: small
  phase_shares: [0, 0, 0, 1]
batch_size: 8
steps: 30000
accelerator:
  mixed_precision: bf16
