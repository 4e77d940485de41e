"""Each written-out gradient against PyTorch's, on the loss that the method's paper gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from memhead.bench.competitors.ablated_head import AblatedHead
from memhead.bench.competitors.agem import AGEM
from memhead.bench.competitors.bic import BiC
from memhead.bench.competitors.buffers import Buffer
from memhead.bench.competitors.der import DER
from memhead.bench.competitors.experience_replay import ExperienceReplay
from memhead.bench.competitors.mixture_of_experts import MixtureOfExperts
from memhead.bench.competitors.network import Network
from memhead.bench.competitors.vanilla import Vanilla
from memhead.heads.memory import MemoryHead, MemorySettings

torch = pytest.importorskip("torch")
cross_entropy = torch.nn.functional.cross_entropy

RATE = 0.3
X = np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32)
y = np.array([0, 1, 0, 1, 2, 2])
ROWS, LABELS = torch.tensor(X), torch.tensor(y)


def network(widths=(3, 5, 4), decay=0.0, seed=0):
    return Network(widths, RATE, decay, np.random.default_rng(seed))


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
            rows = (rows.relu() if start else rows) @ weights + biases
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


@pytest.mark.parametrize("widths", [(3, 4), (3, 5, 4), (3, 1, 4)])
def test_vanilla_with_weight_decay(widths):
    twin = Twin(network(widths, decay=0.1))
    Vanilla(twin.network).partial_fit(X[:1], y[:1])
    squares = sum(parameter.square().sum() for parameter in twin.parameters)
    twin.assert_descended(cross_entropy(twin(ROWS[:1]), LABELS[:1]) + 0.05 * squares)


def test_replay_learns_the_buffer_beside_the_row():
    method = ExperienceReplay(network(), buffer(), 4).partial_fit(X[:4], y[:4])
    twin = Twin(method.network)
    method.partial_fit(X[4:5], y[4:5])
    twin.assert_descended(cross_entropy(twin(ROWS[:5]), LABELS[:5]))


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


def test_mixture_trains_its_gate_and_only_the_chosen_experts():
    gate, experts = Twin(network((3, 3))), [Twin(network(seed=seed)) for seed in range(3)]
    method = MixtureOfExperts(gate.network, [expert.network for expert in experts], top_k=2)
    scores, chosen = gate(ROWS[:1])[0].topk(2)
    mixed = sum(s * experts[i](ROWS[:1]) for s, i in zip(scores.softmax(0), chosen, strict=True))
    assert_allclose(method.logits(X[:1]), mixed.detach(), atol=1e-6)
    method.partial_fit(X[:1], y[:1])
    for twin in (gate, *experts):
        twin.assert_descended(cross_entropy(mixed, LABELS[:1]))


@pytest.mark.parametrize("similarity", ["cosine", "dot", "rbf"])
def test_the_ablated_head_with_no_switch_is_the_compiled_head(similarity):
    settings = MemorySettings(4, 2, 5.0, 0.1, 0.2, 0.7, 3, 4, 0.01, similarity)
    rows, labels = np.random.default_rng(1).normal(size=(60, 3)), np.arange(60) // 20
    head = MemoryHead(settings)
    head.learn(rows.astype(np.float32), labels.tolist())
    ablated = AblatedHead(settings, (3, 3)).partial_fit(rows.astype(np.float32), labels)
    for name in ("keys", "weights", "biases", "uses", "ages"):
        assert_allclose(getattr(ablated, name), head.to_state()[0][name], atol=1e-5)
    assert (ablated.predict(rows) == head.predict(rows).probabilities.argmax(axis=1)).all()


@pytest.mark.parametrize("all_memories", [False, True])
@pytest.mark.parametrize("similarity", ["cosine", "dot", "rbf"])
def test_the_ablations_follow_the_pytorch_layer(similarity, all_memories):
    from memhead.nn import MemoryLinear

    shared = {"n_units": 4, "top_k": 3, "sharpness": 2.0, "similarity": similarity}
    settings = MemorySettings(key_rate=0.5, learning_rate=RATE, **shared)
    head = AblatedHead(settings, (3, 3), keys_by_gradient=True, all_memories=all_memories)
    head.partial_fit(X, y)
    layer = MemoryLinear(3, 3, keys_by_gradient=True, winner_only=not all_memories, **shared)
    state = {"keys": head.keys, "weight": head.weights, "bias": head.biases}
    layer.load_state_dict({name: torch.tensor(it) for name, it in state.items()}, strict=False)
    cross_entropy(layer(ROWS[:1]), LABELS[:1]).backward()
    head.partial_fit(X[:1], y[:1])
    keys = (layer.keys - 0.5 * layer.keys.grad).detach()
    keys = torch.nn.functional.normalize(keys) if similarity == "cosine" else keys
    assert_allclose(head.keys, keys, atol=1e-5)
    assert_allclose(head.weights, (layer.weight - RATE * layer.weight.grad).detach(), atol=1e-5)
