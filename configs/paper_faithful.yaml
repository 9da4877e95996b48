# The model as the paper describes it, without our changes to the merge, the decoder and the actions.
# lerobot-train --config_path=configs/paper_faithful.yaml --dataset.repo_id=me/sponge
policy:
  type: vistavla
  preset: paper
  chunk_size: 8
  n_action_steps: 4
  token_centers: false
  token_language: false
  token_colors: false
  wrist_dropout: 0
  restyle: false
  keyposes: false
  skip_pauses: false
  gripper_pose: false
  restage_shift: 0
  merge_locality: 0
  merge_window: 0
  relative_actions: false
batch_size: 8
steps: 100000
accelerator:
  mixed_precision: bf16
