"""Cross-entropy over horospheres (Eq. 7 and 8 of Berg et al.), with no N×K tensor.

The plain definition is ``Head.weighted_loss`` over ``Horosphere.scores``, and the tests hold this
to it. Here each block of rows is scored, normalised and differentiated while it is in cache, with
one row per class so that every reduction runs along whole vectors.

With ``(k, log h) = lift(v)`` and ``gap = 1 − ⟨k, p⟩``, the logits are ``offset − power·scale·log(h·gap)``.
"""

import math
from typing import Any

import torch
from torch import Tensor

from heads.base import Head
from heads.blocks import block_rows
from heads.geometry.precision import narrow_gap, no_autocast
from heads.geometry.tangent import SMALLEST_NORM, log_cosh


def is_plain(head: Head, known: type[Head], share: Tensor) -> bool:
    """Whether this loss may stand in. It knows one formula under a softmax, and a compiler fuses its own."""
    is_changed = type(head).scores is not known.scores or type(head).row_losses is not known.row_losses
    return not (is_changed or head.num_classes == 1 or share.requires_grad or torch.compiler.is_compiling())


def horosphere_loss(
    v: Tensor,
    p: Tensor,
    offset: Tensor,
    scale: Tensor | None,
    target: Tensor,
    share: Tensor,
    power: float,
    curvature: float,
) -> Tensor:
    """``Σ share·cross_entropy``. It has first derivatives only, in its first four arguments.

    Args:
        v: (N, dim) tangent vectors.
        p: (K, dim) unit prototypes, in the widest type.
        offset: (K,), in the type of ``v``.
        scale: (K,), in the type of ``v``. ``None`` is 1 for every class, and then ``h`` cancels.
        target: (M, N) rows of ``p``, whose probabilities add up to that of each target.
        share: (N,) the weight of each row.
    """
    arguments = (v, p, offset, scale, target, share, power, curvature)
    if torch.is_grad_enabled():
        return _Loss.apply(*arguments)
    return _evaluate(*arguments, needs=(False,) * 4)[0]


class _Loss(torch.autograd.Function):
    """The loss is a scalar, so its gradients are known in the forward pass up to one factor."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        ctx.save_for_backward(*arguments[:6])
        ctx.constants = arguments[6:]
        loss, ctx.gradients = _evaluate(*arguments, needs=ctx.needs_input_grad[:4])
        return loss

    @staticmethod
    def backward(ctx: Any, factor: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError("This loss has no second derivative. Use nll_loss(head.log_probs(v), target).")
        # The gradients are handed over rather than copied, so a second backward pass recomputes them.
        arguments = (*ctx.saved_tensors, *ctx.constants)
        with no_autocast(factor):
            gradients = ctx.gradients or _evaluate(*arguments, needs=ctx.needs_input_grad[:4])[1]
        ctx.gradients = None
        return *(None if x is None else x.mul_(factor) for x in gradients), None, None, None, None


def _evaluate(
    v: Tensor,
    p: Tensor,
    offset: Tensor,
    scale: Tensor | None,
    target: Tensor,
    share: Tensor,
    power: float,
    curvature: float,
    *,
    needs: tuple[bool, ...],
) -> tuple[Tensor, list[Tensor | None]]:
    """The loss, and its gradient in each of the first four arguments that ``needs`` one."""
    grad_v = v.new_empty(v.shape) if needs[0] else None
    grad_p, grad_offset, grad_scale = torch.zeros_like(p), torch.zeros_like(offset), torch.zeros_like(offset)
    offset = (offset - offset.max())[:, None]
    slope = power * (torch.ones_like(offset) if scale is None else scale[:, None])
    sloped_p = (slope * p).to(v.dtype)
    speed = 2 * math.sqrt(curvature)
    loss, one = p.new_zeros(()), p.new_ones(())
    rows = block_rows(v, len(p))
    # A few coordinates do not fill a vector register, so then it pays to transpose them in memory too.
    is_narrow = v.shape[1] < 8

    for start in range(0, len(v), rows):
        block = slice(start, start + rows)
        y, w = target[:, block], share[None, block]

        x = v[block].T.contiguous() if is_narrow else v[block].T
        wide = x.to(p.dtype)
        length = wide.square().sum(0).sqrt_() if is_narrow else torch.linalg.vector_norm(wide, dim=0)
        tanh = (speed * length.clamp_(min=SMALLEST_NORM)).tanh_()
        stretch = tanh / length  # k = stretch·v
        gap = p @ wide
        gap = narrow_gap(torch.addcmul(one, gap, stretch, value=-1, out=gap), v.dtype)

        if scale is None and power == 1:
            # The paper's own setting needs no log and no exp: P(k) ∝ exp(a_k)/‖p_k − x‖².
            odds = offset.exp() / gap
            chosen = offset.take(y) - gap.gather(0, y).log_()
        else:
            logs = gap.log()
            if scale is not None:
                logs += log_cosh(speed * length).to(v.dtype)
            logits = (logs * -slope).add_(offset)
            logits -= logits.amax(0)
            chosen = logits.gather(0, y)
            odds = logits.exp_()
        total, pull = odds.sum(0), -w
        if len(y) > 1:
            pull, chosen = pull * chosen.softmax(0), chosen.logsumexp(0)
        loss += ((total.log() - chosen) * w).sum()
        if not any(needs):
            continue

        by_logit = odds.mul_(w / total).scatter_add_(0, y, pull)
        grad_offset += by_logit.sum(1)
        if scale is not None:
            grad_scale -= power * (by_logit * logs).sum(1)
            by_height = -slope[:, 0] @ by_logit
        # The gradient in ⟨v, p⟩, short of each class's slope.
        by_product = by_logit.div_(gap).mul_(stretch.to(v.dtype))
        if needs[1]:
            grad_p += slope * (by_product @ x.T)
        if grad_v is not None:
            # The rest is radial: dk = stretch·dv + (bend − speed)·⟨k, dv⟩·k and d(log h) = speed·⟨k, dv⟩.
            # With ⟨k, p⟩ = 1 − gap it needs no pass over v, and by_logit sums to zero over the classes.
            bend = (speed - stretch) / tanh.square()
            radial = (bend - speed) * (slope[:, 0] @ by_product)
            if scale is not None:
                radial += bend * stretch * by_height
            towards_p = torch.mm(sloped_p.T, by_product, out=torch.empty_like(x))
            torch.addcmul(towards_p, x, radial.to(v.dtype), out=grad_v[block].T)

    gradients = zip([grad_v, grad_p, grad_offset, grad_scale], needs, strict=True)
    return loss.to(v.dtype), [gradient if need else None for gradient, need in gradients]
