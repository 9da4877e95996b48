"""Rigid transforms as (..., 4, 4) matrices.

Products are written as multiply-adds: autocast and TF32 both round a matrix product, by millimetres at table range.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

type Point = tuple[float, float, float]

RIGID_TOLERANCE = 2e-3  # admits a rotation typed with three decimals


def matvec(matrix: Tensor, vectors: Tensor) -> Tensor:
    """Apply (..., 3, 3) matrices to (..., N, 3) vectors."""
    x, y, z = matrix[..., None, :, :].unbind(-1)
    return vectors[..., :1] * x + vectors[..., 1:2] * y + vectors[..., 2:] * z


def transform_points(target_from_source: Tensor, points: Tensor) -> Tensor:
    """Move (..., N, 3) points from the source frame to the target frame."""
    return matvec(target_from_source[..., :3, :3], points) + target_from_source[..., None, :3, 3]


def compose(a_from_b: Tensor, b_from_c: Tensor) -> Tensor:
    """Return `a_from_c`."""
    return (a_from_b[..., :, :, None] * b_from_c[..., None, :, :]).sum(-2)


def invert(a_from_b: Tensor) -> Tensor:
    """Return `b_from_a`."""
    rotation = a_from_b[..., :3, :3].mT
    translation = -matvec(rotation, a_from_b[..., None, :3, 3]).mT
    return torch.cat([torch.cat([rotation, translation], -1), a_from_b[..., 3:, :]], -2)


def rotation_vector(rotation: Tensor) -> Tensor:
    """Rotations (..., 3, 3) of less than half a turn, as their axes (..., 3) scaled by their angles."""
    sine = (rotation - rotation.mT)[..., [2, 0, 1], [1, 2, 0]] / 2
    angle = torch.atan2(sine.norm(dim=-1), (rotation.diagonal(dim1=-2, dim2=-1).sum(-1) - 1) / 2)
    return sine / torch.sinc(angle / torch.pi).clamp(min=1e-6)[..., None]


def rigid(translation: Tensor, rotation: Tensor) -> Tensor:
    """The transforms (..., 4, 4) that rotate by rotation vectors (..., 3) and then translate (..., 3)."""
    cross = rotation.new_zeros(*rotation.shape[:-1], 4, 4)  # the matrix of the cross product with `rotation`
    cross[..., [2, 0, 1], [1, 2, 0]] = rotation
    cross = cross - cross.mT

    # Rodrigues' formula, with sinc so that it holds at an angle of zero.
    angle = rotation.norm(dim=-1)[..., None, None]
    sine_term = torch.sinc(angle / torch.pi) * cross
    cosine_term = torch.sinc(angle / (2 * torch.pi)).square() / 2 * compose(cross, cross)
    transform = torch.eye(4, dtype=cross.dtype, device=cross.device) + sine_term + cosine_term
    transform[..., :3, 3] = translation
    return transform


def move_vector(transform: Tensor) -> Tensor:
    """Transforms (..., 4, 4) as a translation and then a rotation vector (..., 6); `rigid` is the inverse."""
    return torch.cat([transform[..., :3, 3], rotation_vector(transform[..., :3, :3])], -1)


def look_at(eye: Point, target: Point, up: Point) -> Tensor:
    """The pose (4, 4) of a camera at `eye` that faces `target`, with `up` towards the top of its image."""
    origin, goal, upward = torch.tensor([eye, target, up], dtype=torch.float64)
    forward = F.normalize(goal - origin, dim=0)
    right = F.normalize(torch.linalg.cross(forward, upward), dim=0)
    pose = torch.eye(4, dtype=torch.float64)
    pose[:3] = torch.stack([right, torch.linalg.cross(forward, right), forward, origin], dim=1)
    return pose


def check_rigid(transform: Tensor, name: str) -> None:
    """Raise unless every (..., 4, 4) matrix is a rotation and a translation."""
    matrices = transform.cpu().numpy()  # NumPy is the quicker on a few small matrices
    rotation = matrices[..., :3, :3]
    if not np.isfinite(matrices).all():
        fault = "it holds NaN or infinity"
    elif abs(matrices[..., 3, :] - [0, 0, 0, 1]).max() > RIGID_TOLERANCE:
        fault = "its last row is not [0, 0, 0, 1], so it may be transposed or blank"
    elif abs(rotation.mT @ rotation - np.eye(3)).max() > RIGID_TOLERANCE:
        fault = "its rotation is scaled or sheared"
    elif np.linalg.det(rotation).min() < 0:
        fault = "its rotation is mirrored"
    else:
        return
    raise ValueError(
        f"{name} is not a rigid transform: {fault}. Give a row-major 4x4 matrix [R t; 0 1] in metres, "
        "or calibrate again."
    )
