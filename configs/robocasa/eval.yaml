# The study's eight tasks, 75 episodes each. For a policy of one task, add --env.task.
# lerobot-eval --config_path=configs/robocasa/eval.yaml --policy.path=CHECKPOINT
env:
  type: robocasa
  task: "PickPlaceCabinetToCounter,PickPlaceCounterToCabinet,PickPlaceCounterToMicrowave,PickPlaceCounterToSink,\
    PickPlaceCounterToStove,PickPlaceMicrowaveToCounter,PickPlaceSinkToCounter,PickPlaceStoveToCounter"
eval:
  n_episodes: 75
  batch_size: 5
seed: 1000
