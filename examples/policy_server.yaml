# VISTA_RIG=rig.json lerobot-policy-server --config_path=examples/policy_server.yaml
deployment: vista
semantics: vista-piper-position-v1
robot_type: vista_piper
model:
  repo_or_path: outputs/policy/checkpoints/last/pretrained_model
  device: cuda
execution:
  action_fps: 10  # the dataset's rate
zenoh:
  listen_endpoints: [tcp/127.0.0.1:7447]
features:
  - name: observation.state
    shape: [7]
    dtype: float32
    names: [joint_1.pos, joint_2.pos, joint_3.pos, joint_4.pos, joint_5.pos, joint_6.pos, gripper.pos]
    semantics: vista-piper-position-v1
  - {name: observation.images.left, shape: [480, 640, 3], dtype: uint8, kind: rgb, semantics: vista-piper-position-v1}
  - {name: observation.images.right, shape: [480, 640, 3], dtype: uint8, kind: rgb, semantics: vista-piper-position-v1}
  - {name: observation.images.wrist, shape: [480, 640, 3], dtype: uint8, kind: rgb, semantics: vista-piper-position-v1}
action_feature:
  name: action
  shape: [7]
  dtype: float32
  names: [joint_1.pos, joint_2.pos, joint_3.pos, joint_4.pos, joint_5.pos, joint_6.pos, gripper.pos]
  semantics: vista-piper-position-v1
