# The geometry study's protocol for one RoboCasa task: GR00T with VGGT. It has not been run; see docs/geometry.md.
# lerobot-train --config_path=configs/robocasa/route.yaml --dataset.repo_id=ONE_TASK --policy.fusion=early
policy:
  type: vista_fusion
  host: nvidia/GR00T-N1.7-3B
  scene: vggt
  scene_cameras: [robot0_agentview_left, robot0_agentview_right]
  wrist_camera: robot0_eye_in_hand
  n_action_steps: 16
# About 100 epochs of 300 demonstrations of 250 frames, with a checkpoint every five.
batch_size: 32
steps: 240000
save_freq: 12000
