"""Forward kinematics of a serial arm."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .transforms import compose


@dataclass(frozen=True)
class Chain:
    """Revolute joints from base to flange. Each turns about the z axis of its own frame."""

    parent_from_joint: Tensor  # (J, 4, 4) at angle zero; the last joint's frame is the flange

    def base_from_flange(self, angles: Tensor) -> Tensor:
        """Joint angles (..., J) in radians to flange poses (..., 4, 4)."""
        turns = torch.eye(4).to(angles).repeat(*angles.shape, 1, 1)
        turns[..., 0, 0] = turns[..., 1, 1] = angles.cos()
        turns[..., 1, 0] = angles.sin()
        turns[..., 0, 1] = -angles.sin()
        pose, *links = compose(self.parent_from_joint.to(angles), turns).unbind(-3)
        for link in links:
            pose = compose(pose, link)
        return pose
