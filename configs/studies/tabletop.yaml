# Everything on docs/study.md.
# lerobot-vista study --config_path=configs/studies/tabletop.yaml
collect: --episodes=50
train: --num_workers=0 --trackio.enable=false
# Defaults were chosen on the seeds from 5000.
evaluate: --seed=2000 --eval.n_episodes=50 --eval.batch_size=10 --eval.use_async_envs=false --env.render_every=4

fields:
  # On a CPU without bfloat16 instructions, remove mixed_precision.
  shared: --policy.type=vista_field --policy.preset=nano --steps=3000 --batch_size=4 --accelerator.mixed_precision=bf16

methods:
  vistavla: {field: shared, train: --policy.type=vistavla}

tables:
  - title: Seven tasks
    methods: [vistavla]
    tasks: [place_sponge, stack_boxes, stack_bowls, place_plate, organize_sponge, throw_trash, wand_and_cup]
