import pytest
import torch
import torch.nn.functional as F
from helpers import cameras_near_origin, new_spec, random_views

from lerobot_vista.field import GaussianField
from lerobot_vista.field.cost_volume import cost_volume
from lerobot_vista.field.losses import field_losses
from lerobot_vista.geometry import Views

SETTINGS = new_spec(scene_size=32, near=0.3, far=3.0).field


def losses_of(field, context, targets, teacher_codes=None):
    background = context.images[:, :, 0] > 0.5
    return field_losses(field, context, context.images, targets, SETTINGS, background, teacher_codes)


@pytest.fixture(scope="module")
def field():
    field = GaussianField(SETTINGS, pretrained=False)
    for parameter in field.parameters():  # some layers start at zero, which would hide faults
        parameter.data += 0.01 * torch.randn_like(parameter)
    return field


@pytest.mark.parametrize(("count", "max_scores"), [(2, 2**24), (3, 2**24), (2, 500)])
def test_the_cost_volume_equals_warping_the_features(count, max_scores, monkeypatch):
    monkeypatch.setattr("lerobot_vista.field.cost_volume._MAX_SCORES", max_scores)
    cameras, features = cameras_near_origin(count, (6, 8)), torch.randn(count, 16, 6, 8, dtype=torch.float64)
    depths = torch.tensor([0.4, 0.9, 2.5], dtype=torch.float64)
    features.requires_grad_()
    expected = torch.zeros(count, 3, 6, 8, dtype=torch.float64)
    for own in range(count):
        for other in set(range(count)) - {own}:
            for index, depth in enumerate(depths):
                pixels, _ = cameras[other].project(cameras[own].unproject(depth.expand(6, 8)))
                grid = (pixels / torch.tensor([7, 5]) * 2 - 1).view(1, 6, 8, 2)
                warped = F.grid_sample(features[other][None], grid, align_corners=True)[0]
                expected[own, index] += (features[own] * warped).sum(0) / 4 / (count - 1)
    results = cost_volume(features[None], cameras[None], depths)[0], expected
    torch.testing.assert_close(*[(result, torch.autograd.grad(result.square().sum(), features)) for result in results])


@pytest.mark.parametrize("count", [1, 2, 3])
def test_control_gets_the_pooled_values_of_the_full_gaussians(field, count):
    views = random_views(count)
    gaussians = field.gaussians(views, field.encoder(views))
    assert gaussians.centers.shape == (2, count * 32 * 32, 3)
    for pooled, full in zip(field.pooled(views), (gaussians.features, gaussians.centers), strict=True):
        torch.testing.assert_close(pooled, full.view(2, count, 8, 4, 8, 4, -1).mean((3, 5)).flatten(1, 3))


def test_each_gaussian_lies_within_its_own_pixel(field):
    views = random_views(2)
    encoding = field.encoder(views)
    pixels, depths = views.cameras.project(field.gaussians(views, encoding).centers.view(2, 2, -1, 3))
    assert torch.equal(pixels.round().long()[0, 1].flip(-1), torch.cartesian_prod(*[torch.arange(32)] * 2))
    torch.testing.assert_close(depths, encoding.depth.flatten(2))


@pytest.mark.parametrize(("count", "context"), [(3, 2), (2, 2), (2, 1), (1, 1)])
@pytest.mark.parametrize("depth", [True, False])
def test_the_losses_reach_every_weight_but_the_frozen_ones_and_the_codec(field, count, context, depth):
    field.zero_grad()
    views = random_views(count, depth)
    losses = losses_of(field, views[:, :context], views, lambda x: torch.randn(len(x), 4, 4, 32))
    assert losses.keys() == {"rgb", "feature", "foreground"} | ({"depth"} if depth else set())
    sum(losses.values()).backward()
    idle = {name.split(".")[0] for name, p in field.named_parameters() if p.requires_grad and p.grad is None}
    assert idle == ({"codec"} if context > 1 else {"codec", "encoder"})  # one view has nothing to match
    assert field.encoder.to_logits.weight.grad.abs().sum() > 0
    assert all(p.grad.isfinite().all() for p in field.parameters() if p.grad is not None)


def test_unmeasured_depth_teaches_nothing(field):
    views = random_views(3)
    views = Views(views.images, views.cameras, views.depth * 0)
    assert losses_of(field, views[:, :2], views)["depth"] == 0


@torch.no_grad()
def test_a_camera_with_another_exposure_costs_no_more_than_its_gain(field):
    views = random_views(3, depth=False)
    dimmer = Views(views.images * 0.9, views.cameras)
    ratio = losses_of(field, views[:, :2], dimmer)["rgb"] / losses_of(field, views[:, :2], views)["rgb"]
    assert ratio == pytest.approx(0.9**2, rel=1e-3)
