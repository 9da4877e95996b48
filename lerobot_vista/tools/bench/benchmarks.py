"""What `lerobot-vista bench` times. Each function gives named pieces of work for `timing.measure`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ...data import keys
from ...data.batches import batch_views
from ...field import Gaussians
from ...field.gsplat_backend import gsplat_runs, rasterize_with_gsplat
from ...field.rasterize import rasterize
from ...runtime.inference_copy import InferenceCopy, as_tensors, resolve_precision
from ...tokens import merge_tokens
from ...training.phases import Phase
from ...vla.scene import cell_tokens, reduced, scene_tokens
from .timing import Cases
from .workloads import Workload


def planning(work: Workload, precisions: list[str]) -> Cases:
    """A whole plan in each precision, the field's share of it, and a tick between plans."""
    policy, spec = work.policy, work.policy.spec
    field = policy.acting_field
    cases: Cases = {}
    for precision in precisions:
        inference = InferenceCopy(field, policy.vla, spec.tokens, precision, spec.run.cuda_graph)
        cases[f"plan, {inference.precision}"] = partial(_plan_with, work, inference)
        if inference.field is not None:
            views, _ = policy.network_inputs(work.preprocess(work.observation()))
            cases[f"images to tokens, {inference.precision}"] = _for_inference(
                inference, scene_tokens, inference.field, views, spec.tokens
            )
    cases["queued tick"] = work.queued_tick()
    return cases


def stages(work: Workload) -> Cases:
    """The stages of one plan, each alone and outside any CUDA graph."""
    policy, inference = work.policy, work.policy.inference_copy()
    vla, run = inference.vla, partial(_for_inference, inference)

    def prepare() -> Any:
        return policy.network_inputs(work.preprocess(work.observation()))

    views, inputs = run(prepare)()
    modules = {
        "query decoder": vla.decoder,
        "language model": vla.backbone,
        "keypose": vla.finder,
        "action head": vla.head,
    }
    calls: dict[Any, tuple] = {}
    hooks = [module.register_forward_pre_hook(calls.__setitem__) for module in modules.values() if module is not None]
    run(inference.plan, as_tensors(views, inputs))()
    for hook in hooks:
        hook.remove()

    cases: Cases = {"frames and processors": run(prepare)}
    if inference.field is not None:
        cases["field"] = pool = run(cell_tokens, inference.field, views, policy.spec.tokens)
        cases["merge"] = run(reduced, pool(), inference.field, policy.spec.tokens)
    if inputs.images is not None:
        cases["vision tower"] = run(vla.backbone.embed_images, inputs.images)
    return cases | {name: run(module, *calls[module]) for name, module in modules.items() if module in calls}


def merging(device: torch.device) -> Cases:
    """The merge at the paper's size, against the same merge over all pairs."""
    features, centers = torch.randn(1, 6272, 128, device=device), torch.rand(1, 6272, 3, device=device)
    return {
        "merge of 6272": partial(merge_tokens, features, centers),
        "all pairs": partial(merge_tokens, features, centers, window=0),
        "all pairs, cosine alone": partial(merge_tokens, features, centers, window=0, locality=0),
    }


def rendering(work: Workload) -> Cases:
    """The field's Gaussians, with colours and features, into one view."""
    policy = work.policy
    views = batch_views(work.training_batch(1))
    with torch.no_grad():
        context = views[:, : len(policy.spec.field_cameras)]
        gaussians = policy.field.gaussians(context, policy.field.encoder(context))
    parts = [part.requires_grad_() for part in vars(gaussians).values()]

    def draw(backend: Callable[..., tuple[Tensor, ...]], backward: bool) -> None:
        with torch.set_grad_enabled(backward):
            maps = backend(Gaussians(*parts), torch.cat(parts[-2:], -1), views.cameras[:, -1])
        if backward:
            torch.autograd.grad(torch.stack([part.square().mean() for part in maps]).sum(), parts)

    backends = {"PyTorch": rasterize} | (
        {"gsplat": rasterize_with_gsplat} if views.images.is_cuda and gsplat_runs() else {}
    )
    return {
        f"{name} renderer, {'forward and backward' if backward else 'forward'}": partial(draw, backend, backward)
        for name, backend in backends.items()
        for backward in (False, True)
    }


def training(work: Workload, batch_size: int, phase: Phase) -> Cases:
    """One optimiser step on a batch that no cache has seen, in mixed precision if the policy acts in bfloat16."""
    policy, batch = work.policy, work.training_batch(batch_size)
    weights = [weight for weight in policy.parameters() if weight.requires_grad]
    optimizer = policy.config.get_optimizer_preset().build([{"params": weights, "phases": [phase]}])
    device = torch.device(policy.config.device)
    mixed = resolve_precision(policy.spec.run.precision, device) == "bfloat16"

    def step() -> None:
        policy.train().clock.phase = phase
        if policy.spec.uses_field:
            batch[keys.VIEW_IMAGES] = torch.rand_like(batch[keys.VIEW_IMAGES])
        with torch.autocast(device.type, torch.bfloat16, enabled=mixed):
            loss, _ = policy(batch)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return {f"{phase.name.lower()} step": step}


def _plan_with(work: Workload, inference: InferenceCopy) -> Tensor:
    work.policy._inference_copy = inference
    return work.plan()


def _for_inference(inference: InferenceCopy, function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    def call() -> Any:
        with torch.inference_mode(), inference.autocast():
            return function(*arguments)

    return call
