import pytest
import torch

from stillray.experiments.training import losses
from stillray.experiments.training.learner import Learner
from stillray.experiments.training.muon import Muon, orthogonalized
from stillray.render import Frame
from stillray.render.completion import completed
from stillray.render.display.srgb import linear_to_srgb


def gradient_at_the_truth(term):
    """Its mean over 256 pictures with skewed references, in standard errors."""
    generator = torch.Generator().manual_seed(0)
    references = 0.2 * torch.empty(256, 3, 32, 32).exponential_(generator=generator).add(1) / 2
    levels = torch.full((256, 1, 1, 1), 0.2, requires_grad=True)
    term(levels.expand_as(references), references).sum().backward()
    return float(levels.grad.mean() / (levels.grad.std() / 16))


@pytest.mark.parametrize("name", ["displayed", "relative", "energy"])
def test_noisy_references_train_no_bias(name):
    assert abs(gradient_at_the_truth(losses.OF_ONE_FRAME[name])) < 4


def test_l1_is_darkened_by_them():
    assert gradient_at_the_truth(losses.l1) > 20


@pytest.mark.parametrize("name", losses.OF_ONE_FRAME)
@pytest.mark.parametrize("side", [1, 17])
def test_a_term_is_least_at_the_reference_and_has_a_gradient_there(name, side):
    reference = torch.rand(2, 3, side, side, generator=torch.Generator().manual_seed(0))
    reference[0] = 0
    image, term = reference.clone().requires_grad_(), losses.OF_ONE_FRAME[name]
    term(image, reference).sum().backward()
    assert image.grad.isfinite().all()
    assert (term(image, reference) <= 1.001e-4).all()
    assert (term(image + 0.1, reference) > 0.01).all()


@pytest.mark.parametrize("light", [0.02, 0.18, 0.5])
def test_the_displayed_error_is_near_that_in_srgb(light):
    reference = torch.full((1, 3, 4, 4), light)
    in_srgb = (linear_to_srgb(reference * 1.01) - linear_to_srgb(reference)).mean()
    assert losses.displayed_error(reference * 1.01, reference).mean() == pytest.approx(
        in_srgb, 0.25
    )


def test_flicker_follows_the_motion():
    error = torch.rand(1, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    motion = torch.tensor([-1.0, 0.0]).view(1, 2, 1, 1).expand(1, 2, 8, 8)
    frame = completed(Frame(color=error, motion=motion))
    assert losses.flicker(error.roll(1, -1), error, frame, frame) < 2e-4
    assert losses.flicker(error, error, frame, frame) > 0.2


@pytest.mark.parametrize("shape", [(2, 8, 30), (2, 30, 8)])
def test_orthogonalizing_keeps_the_singular_vectors(shape, device):
    matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(device)
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    inner = left.mT @ orthogonalized(matrices) @ right.mT
    values = inner.diagonal(dim1=1, dim2=2)
    assert ((values > 0.65) & (values < 1.25)).all()
    assert (inner - values.diag_embed()).abs().max() < 0.05  # bfloat16 on a GPU


def test_muon_steps_as_torchs_does():
    generator = torch.Generator().manual_seed(0)
    start = torch.randn(6, 4, 3, 3, generator=generator)
    ours, theirs = start.clone(), start.flatten(1).clone()
    optimizers = (
        Muon([ours], 0.1),
        torch.optim.Muon([theirs], lr=0.01, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
    )
    optimizers[0].param_groups[0]["lr"] = 0.01
    for _ in range(4):
        ours.grad = torch.randn(start.shape, generator=generator)
        theirs.grad = ours.grad.flatten(1).clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours.flatten(1) - theirs).norm() < 0.05 * (ours - start).norm()  # theirs is bfloat16


def test_a_damaged_gradient_moves_nothing_and_a_frozen_part_stays():
    layer = torch.nn.Linear(3, 2)
    layer.bias.requires_grad_(False)
    learner, weight = Learner(layer, "muon", None, 0.0, 0.9), layer.weight.detach().clone()
    layer.weight.grad = torch.tensor([[1, 2, torch.inf], [3, 4, 5]])
    learner.update(0, 10)
    assert torch.equal(layer.weight, weight)
    assert not layer.bias.requires_grad
