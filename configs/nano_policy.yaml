# Stage II on a trained field.
# lerobot-train --config_path=configs/nano_policy.yaml --dataset.repo_id=me/sponge --policy.field=FIELD
policy:
  type: vistavla
  preset: nano
  phase_shares: [0, 0, 0, 1]
batch_size: 16
steps: 1500
num_workers: 0
