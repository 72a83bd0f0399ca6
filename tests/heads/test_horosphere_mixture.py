import geoopt
import pytest
import torch

import heads


@pytest.mark.parametrize("temperature", [1, 0.2])
def test_a_class_has_the_sum_of_its_horospheres_probabilities(build, temperature):
    mixture = build("horosphere_mixture", per_class=2, temperature=temperature)
    single = heads.create("horosphere", 3, 12, temperature=temperature)
    single.load_state_dict({"prototypes": torch.cat([*mixture.points]), "bias": torch.cat([*mixture.biases])})
    v = torch.randn(20, 3)
    torch.testing.assert_close(mixture.log_probs(v).exp(), single.log_probs(v).exp().view(20, 2, 6).sum(1))


@pytest.mark.parametrize("options", [{}, {"temperature": 0.3, "curvature": 0.5, "clip": 1}, {"per_class": 1}])
def test_the_fast_loss_has_the_value_and_gradients_of_the_plain_one(build, options):
    head = build("horosphere_mixture", spread=1, **options).double()
    for bias in head.biases:
        bias.data.normal_()
    v, target = torch.randn(50, 3, dtype=torch.float64, requires_grad=True), torch.randint(6, (50,))
    losses = head.loss(v, target), torch.nn.functional.nll_loss(head.log_probs(v), target)
    assert type(losses[0].grad_fn).__name__ == "_LossBackward"
    fast, plain = ([loss, *torch.autograd.grad(loss, [v, *head.parameters()])] for loss in losses)
    torch.testing.assert_close(fast, plain)


@pytest.mark.parametrize("seed", range(3))
def test_scattered_prototypes_learn_a_class_that_lies_in_two_places(seed):
    torch.manual_seed(seed)
    v, target = torch.cat([torch.eye(3), -torch.eye(3)]), torch.arange(6) % 3
    head = heads.create("horosphere_mixture", 3, 3, per_class=8, spread=10)
    optimizer = geoopt.optim.RiemannianAdam(head.parameters(), lr=0.1)
    for _ in range(60):
        optimizer.zero_grad()
        head.loss(v, target).backward()
        optimizer.step()
    assert torch.equal(head.predict(v), target)


def test_a_class_needs_a_prototype():
    with pytest.raises(heads.InputError, match="per_class must be"):
        heads.create("horosphere_mixture", 2, 2, per_class=0)
