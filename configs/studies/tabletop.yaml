# The study that docs/study.md describes. It takes a day of one core; --only chooses tables by title.
# lerobot-vista study --config_path=configs/studies/tabletop.yaml
collect: --episodes=50 --world=lab --operator=humanlike
train: --num_workers=0 --trackio.enable=false
# Defaults were chosen in room 1, on the seeds from 5000.
evaluate: >-
  --env.world=lab --seed=2000 --eval.n_episodes=50 --eval.batch_size=1 --eval.use_async_envs=false --env.render_every=4

fields:
  shared: --policy.type=vista_field --policy.preset=nano --steps=2000 --batch_size=4
  no_depth: --policy.type=vista_field --policy.preset=nano --steps=2000 --batch_size=4 --policy.use_depth=false
  one_camera: --policy.type=vista_field --policy.preset=nano --steps=2000 --batch_size=4 --policy.scene_cameras=[left]

methods:
  vistavla:
    field: shared
    train: --policy.type=vistavla --policy.preset=nano --batch_size=16 --steps=2000
  three_cameras:
    train: >-
      --policy.type=vistavla --policy.preset=nano --batch_size=16 --steps=1500 --policy.scene=images
      --policy.backbone=nano_resnet --policy.tower_size=96
  paper_form:
    like: vistavla
    train: >-
      --policy.token_centers=false --policy.token_language=false --policy.token_colors=false --policy.restyle=false
      --policy.gripper_pose=false --policy.merge_locality=0 --policy.merge_window=0 --policy.relative_actions=false
      --policy.wrist_dropout=0 --policy.skip_pauses=false
  # With ImageNet weights, and narrower than LeRobot's default, which would finish far fewer steps in the same time.
  act:
    train: >-
      --policy.type=act --policy.push_to_hub=false --policy.chunk_size=8 --policy.n_action_steps=4
      --policy.dim_model=128 --policy.dim_feedforward=512 --policy.n_heads=4 --policy.n_encoder_layers=2
      --policy.use_vae=false --policy.optimizer_lr=3e-4 --policy.optimizer_lr_backbone=1e-4 --batch_size=8 --steps=2000

  # The ablations have fewer steps.
  full: {like: vistavla, train: --steps=750}
  no_keyposes: {like: full, train: --policy.keyposes=false}
  with_pauses: {like: full, train: --policy.skip_pauses=false}
  full_seed_2: {like: full, train: --seed=2}
  joint_actions: {like: full, train: --policy.gripper_frame=false}
  joint_actions_seed_2: {like: joint_actions, train: --seed=2}
  no_centres: {like: full, train: --policy.token_centers=false}
  paper_merge: {like: full, train: --policy.merge_locality=0 --policy.merge_window=0}
  farthest: {like: full, train: --policy.reduction=farthest}
  entropy: {like: full, train: --policy.reduction=entropy}
  linear: {like: full, train: --policy.scene_queries=0}
  queries_64: {like: full, train: --policy.scene_queries=64}
  queries_256: {like: full, train: --policy.scene_queries=256}
  rgb_3: {like: three_cameras, train: --steps=750}
  rgb_2: {like: rgb_3, train: "--policy.scene_cameras=[left]"}
  rgb_1: {like: rgb_3, train: "--policy.scene_cameras=[]"}
  rgb_3_depth: {like: rgb_3, depth: true, train: --policy.scene=depth}
  no_depth: {like: full, field: no_depth}
  one_camera: {like: full, field: one_camera, train: "--policy.scene_cameras=[left]"}

  # The routes have the ablations' steps. All but tokens give the tower every camera, as rgb_3 does.
  early: {like: full, train: --policy.fusion=early --policy.tower_size=96}
  late: {like: early, train: --policy.fusion=late}
  forcing: {like: early, train: --policy.fusion=forcing}
  early_no_gate: {like: early, train: --policy.fusion_gate=false}
  early_all_tasks: {like: early, tune: "--batch_size=16 --steps=750 --policy.phase_shares=[0,0,0,1]"}
  early_1: {like: early, field: one_camera, train: "--policy.scene_cameras=[left]"}
  late_1: {like: early_1, train: --policy.fusion=late}
  forcing_1: {like: early_1, train: --policy.fusion=forcing}

tables:
  - title: Seven tasks
    methods: &pair [three_cameras, vistavla]
    tasks: [place_sponge, organize_sponge, stack_boxes, stack_bowls, place_plate, throw_trash, wand_and_cup]
  - {title: A side grasp and a wipe, methods: *pair, tasks: [place_bottle, wipe_stain]}
  - {title: Other light, variation: light, methods: *pair, tasks: &two [place_sponge, place_plate]}
  - {title: Other tables, variation: table, methods: *pair, tasks: *two}
  - {title: Clutter, variation: clutter, methods: *pair, tasks: *two}
  - {title: Poor cameras, variation: sensor, methods: *pair, tasks: *two}
  - {title: Those four together, variation: "light,table,clutter,sensor", methods: *pair, tasks: *two}
  - {title: Cameras moved, variation: camera, methods: *pair, tasks: *two}
  - {title: On a riser, variation: height, methods: *pair, tasks: *two}
  - {title: Outside the trained area, variation: position, methods: *pair, tasks: *two}
  - title: The paper's form and ACT
    methods: [vistavla, paper_form, act]
    tasks: [place_sponge, stack_boxes]
  - title: Ablations
    tasks: [place_sponge]
    methods: [full, full_seed_2, no_keyposes, with_pauses, joint_actions, joint_actions_seed_2, no_centres, paper_merge,
              farthest, entropy, linear, queries_64, queries_256, rgb_1, rgb_2, rgb_3, rgb_3_depth]
  - {title: Less hardware, tasks: [place_sponge], methods: [full, no_depth, one_camera]}
  - {title: Routes, tasks: *two, methods: [rgb_3, full, early, late, forcing]}
  - {title: Routes with one scene camera, tasks: *two, methods: [rgb_2, one_camera, early_1, late_1, forcing_1]}
  - {title: The gate and training on all tasks, tasks: *two, methods: [early, early_no_gate, early_all_tasks]}
