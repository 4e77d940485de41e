"""Each written-out gradient against PyTorch's, on the loss that the method's paper gives."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose

from memhead.bench.competitors.bic import BiC, Distilling
from memhead.bench.competitors.buffers import Buffer
from memhead.bench.competitors.ensemble import Ensemble, MixtureOfExperts
from memhead.bench.competitors.loop import ExperienceReplay, Vanilla
from memhead.bench.competitors.network import Network
from memhead.bench.competitors.own_heads import HeadUnderAdam
from memhead.bench.competitors.replay import AGEM, DER
from memhead.heads.memory import MemoryHead, MemorySettings
from memhead.heads.memory.forms import Form

torch = pytest.importorskip("torch")
cross_entropy = torch.nn.functional.cross_entropy

RATE = 0.3
X = np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32)
y = np.array([0, 1, 0, 1, 2, 2])
ROWS, LABELS = torch.tensor(X), torch.tensor(y)


def network(widths=(3, 5, 4), decay=0.0, **form):
    return Network(widths, RATE, decay, np.random.default_rng(0), **form)


def buffer():
    return Buffer(4, (3,), np.random.default_rng(0))


class Twin:
    """A network's weights at this moment, under autograd."""

    def __init__(self, network):
        self.network = network
        self.parameters = [torch.tensor(a, requires_grad=True) for a in self.arrays()]

    def arrays(self):
        return [
            a for pair in zip(self.network.weights, self.network.biases, strict=True) for a in pair
        ]

    def __call__(self, rows):
        for start in range(0, len(self.parameters), 2):
            weights, biases = self.parameters[start : start + 2]
            rows = (getattr(rows, self.network.activation)() if start else rows) @ weights + biases
        return rows

    def gradient(self, loss):
        parts = torch.autograd.grad(
            loss, self.parameters, retain_graph=True, materialize_grads=True
        )
        return np.concatenate([part.flatten() for part in parts])

    def step_taken(self):
        pairs = zip(self.parameters, self.arrays(), strict=True)
        return np.concatenate([(then.detach().numpy() - now).ravel() for then, now in pairs]) / RATE

    def assert_descended(self, loss):
        assert_allclose(self.step_taken(), self.gradient(loss), atol=1e-5)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("widths", [(3, 4), (3, 5, 4), (3, 1, 4)])
def test_vanilla_with_weight_decay(widths, activation):
    twin = Twin(network(widths, decay=0.1, activation=activation))
    Vanilla(twin.network).partial_fit(X[:1], y[:1])
    squares = sum(parameter.square().sum() for parameter in twin.parameters)
    twin.assert_descended(cross_entropy(twin(ROWS[:1]), LABELS[:1]) + 0.05 * squares)


def test_replay_learns_the_buffer_beside_the_row():
    method = ExperienceReplay(network(), buffer(), 4).partial_fit(X[:4], y[:4])
    twin = Twin(method.network)
    method.partial_fit(X[4:5], y[4:5])
    twin.assert_descended(cross_entropy(twin(ROWS[:5]), LABELS[:5]))


def test_the_authors_replay_adds_the_new_rows_loss_to_the_mean_of_the_others():
    method = ExperienceReplay(network(), buffer(), 4, summed=True).partial_fit(X[:4], y[:4])
    twin = Twin(method.network)
    method.partial_fit(X[4:5], y[4:5])
    new, old = (cross_entropy(twin(ROWS[part]), LABELS[part]) for part in (slice(4, 5), slice(4)))
    twin.assert_descended(new + old)


@pytest.mark.parametrize("widths", [(3, 4), (3, 5, 4), (3, 1, 4)])
def test_adam_is_pytorchs(widths):
    twin = Twin(network(widths, decay=0.1, optimizer="adam"))
    method = Vanilla(twin.network).partial_fit(X, y)
    optimizer = torch.optim.Adam(twin.parameters, RATE, weight_decay=0.1)
    for row, label in zip(ROWS, LABELS, strict=True):
        optimizer.zero_grad()
        cross_entropy(twin(row), label).backward()
        optimizer.step()
    assert_allclose(twin.step_taken(), 0, atol=1e-4)
    assert method.n_bytes == 3 * network(widths).n_bytes


@pytest.mark.parametrize("beta", [0.0, 0.7])
def test_der_matches_the_logits_that_rows_had_when_stored(beta):
    method, then = DER(network(), buffer(), 4, 0.4, beta), []
    for row in range(4):
        then.append(torch.tensor(method.logits(X[row : row + 1])))
        method.partial_fit(X[row : row + 1], y[row : row + 1])
    twin = Twin(method.network)
    method.partial_fit(X[4:5], y[4:5])
    twin.assert_descended(
        cross_entropy(twin(ROWS[4:5]), LABELS[4:5])
        + 0.4 * (twin(ROWS[:4]) - torch.cat(then)).square().mean()
        + beta * cross_entropy(twin(ROWS[:4]), LABELS[:4])
    )


@pytest.mark.parametrize(("label", "conflicts"), [(0, False), (3, True)])
def test_agem_projects_only_a_gradient_that_would_hurt_the_buffer(label, conflicts):
    method = AGEM(network(), buffer(), 4).partial_fit(X[[0, 2]], y[[0, 2]])
    twin = Twin(method.network)
    method.partial_fit(X[:1], np.array([label]))
    own = twin.gradient(cross_entropy(twin(ROWS[:1]), torch.tensor([label])))
    reference = twin.gradient(cross_entropy(twin(ROWS[[0, 2]]), LABELS[[0, 2]]))
    assert (own @ reference < 0) == conflicts
    expected = own - conflicts * (own @ reference) / (reference @ reference) * reference
    assert_allclose(twin.step_taken(), expected, atol=1e-5)


def test_bic_distils_the_old_classes_from_the_last_stage():
    method = BiC(network(), buffer(), 4, distillation=0.9).partial_fit(X[:4], y[:4])
    teacher = Twin(method.network)
    method.network.weights[0] += 0.3
    twin = Twin(method.network)
    method.partial_fit(X[4:5], y[4:5])
    own, target = ((it(ROWS[:5])[:, :2] / 2).log_softmax(1) for it in (twin, teacher))
    distance = 4 * (target.exp() * (target - own)).sum(1).mean()
    twin.assert_descended(0.4 * cross_entropy(twin(ROWS[:5]), LABELS[:5]) + 0.6 * distance)


def test_the_authors_distillation_takes_all_outputs_and_grows_with_the_stages():
    method = Distilling(network(), buffer(), 4, summed=True)
    teacher = Twin(method.partial_fit(X[:2], y[:2]).partial_fit(X[2:4], y[2:4]).network)
    method.network.weights[0] += 0.3
    twin = Twin(method.network)
    method.partial_fit(X[4:5], y[4:5])

    def loss(part):
        own, target = twin(ROWS[part]), (teacher(ROWS[part]) / 2).softmax(1)
        return cross_entropy(own, LABELS[part]) / 3 + 2 / 3 * 4 * cross_entropy(own / 2, target)

    twin.assert_descended(loss(slice(4, 5)) + loss(slice(4)))


@pytest.mark.parametrize("jointly", [False, True])
def test_an_ensemble_learns_apart_or_as_one(jointly):
    method = Ensemble(network(), jointly, size=3)
    twins = [Twin(member) for member in method.members]
    mean = sum(twin(ROWS[:1]) for twin in twins) / 3
    method.partial_fit(X[:1], y[:1])
    for twin in twins:
        twin.assert_descended(cross_entropy(mean if jointly else twin(ROWS[:1]), LABELS[:1]))


def test_mixture_trains_its_gate_and_only_the_chosen_experts():
    method = MixtureOfExperts(network(), top_k=2, size=3)
    gate, experts = Twin(method.gate), [Twin(expert) for expert in method.experts]
    scores, chosen = gate(ROWS[:1])[0].topk(2)
    mixed = sum(s * experts[i](ROWS[:1]) for s, i in zip(scores.softmax(0), chosen, strict=True))
    assert_allclose(method.logits(X[:1]), mixed.detach(), atol=1e-6)
    method.partial_fit(X[:1], y[:1])
    for twin in (gate, *experts):
        twin.assert_descended(cross_entropy(mixed, LABELS[:1]))


def layer_like(head, **options):
    from memhead.nn import MemoryLinear

    layer, state = MemoryLinear(3, 3, **options), head.to_state()[0]
    state |= {"weight": state["weights"], "bias": state["biases"]}
    layer.load_state_dict({name: torch.tensor(state[name]) for name in layer.state_dict()})
    return layer


@pytest.mark.parametrize("all_memories", [False, True])
@pytest.mark.parametrize("similarity", ["cosine", "dot", "rbf"])
def test_the_ablations_follow_the_pytorch_layer(similarity, all_memories):
    shared = {"n_units": 4, "top_k": 3, "sharpness": 2.0, "similarity": similarity}
    settings = MemorySettings(key_rate=0.5, learning_rate=RATE, **shared)
    head = MemoryHead(settings, Form(keys_by_gradient=True, all_memories=all_memories))
    head.learn(X, y.tolist())
    layer = layer_like(head, keys_by_gradient=True, winner_only=not all_memories, **shared)
    cross_entropy(layer(ROWS[:1]), LABELS[:1]).backward()
    head.learn(X[:1], y[:1].tolist())
    keys, state = (layer.keys - 0.5 * layer.keys.grad).detach(), head.to_state()[0]
    keys = torch.nn.functional.normalize(keys) if similarity == "cosine" else keys
    assert_allclose(state["keys"], keys, atol=1e-5)
    assert_allclose(state["weights"], (layer.weight - RATE * layer.weight.grad).detach(), atol=1e-5)


@pytest.mark.parametrize("form", ["paper", "authors"])
def test_the_head_under_adam_follows_the_pytorch_layer(form):
    shared = {"n_units": 4, "top_k": 2, "sharpness": 5.0, "key_rate": 0.01, "form": form}
    shared |= {"match_threshold": 0.7, "min_uses": 3, "max_age": 4}
    settings = MemorySettings(learning_rate=RATE, weight_decay=0.1, n_classes=3, **shared)
    still = MemoryHead(dataclasses.replace(settings, key_rate=0, learning_rate=0, min_uses=0))
    still.learn(X[:1], [0])
    layer, method = layer_like(still, **shared), HeadUnderAdam(MemoryHead(settings), 3)
    layer.uses.zero_(), layer.ages.fill_(4)
    adam = torch.optim.Adam(layer.parameters(), RATE, weight_decay=0.1)
    for row in range(len(y)):
        adam.zero_grad()
        cross_entropy(layer(ROWS[row]), LABELS[row]).backward()
        adam.step()
        found = layer_like(method.partial_fit(X[row : row + 1], y[row : row + 1]).head, **shared)
        torch.testing.assert_close(found.state_dict(), layer.state_dict(), rtol=0, atol=1e-4)
