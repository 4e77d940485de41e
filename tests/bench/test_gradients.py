"""Each written-out gradient against PyTorch's, on the loss that the method's paper gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from memhead.bench.competitors.ablated_head import AblatedHead
from memhead.bench.competitors.bic import BiC, Distilling
from memhead.bench.competitors.buffers import Buffer
from memhead.bench.competitors.ensemble import Ensemble, MixtureOfExperts
from memhead.bench.competitors.loop import ExperienceReplay, Vanilla
from memhead.bench.competitors.network import Network
from memhead.bench.competitors.replay import AGEM, DER
from memhead.heads.memory import MemoryHead, MemorySettings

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


@pytest.mark.parametrize("optimizer", ["SGD", "Adam"])
def test_the_head_as_coded_answers_first_and_steps_every_unit(optimizer):
    """Every unit is weak at first, and no cosine over √d reaches τα, so a row takes a key."""
    settings = MemorySettings(4, 2, 5.0, 1e-4, RATE, 0.7, 3, 4, 0.1)
    head = AblatedHead(settings, (3, 3), as_coded=True, optimizer=optimizer.lower())
    assert max(np.abs(head.weights).max(), np.abs(head.biases).max()) == pytest.approx(12**-0.5)
    memories = [torch.tensor(it, requires_grad=True) for it in (head.weights, head.biases)]
    stepper = getattr(torch.optim, optimizer)(memories, RATE, weight_decay=0.1)
    for row in range(len(y)):
        query = X[row] / np.linalg.norm(X[row])
        matches, top = torch.tensor(head.keys @ query / 3**0.5).float().topk(2)
        is_weak = (head.uses < 3) & (head.ages >= 4)
        weak = np.where(is_weak, head.ages, -1).argmax()
        first, second = (memories[0][unit] @ ROWS[row] + memories[1][unit] for unit in top)
        output = (5 * matches).softmax(0) @ torch.stack([first, second.detach()])
        stepper.zero_grad()
        cross_entropy(output, LABELS[row]).backward()
        head.partial_fit(X[row : row + 1], y[row : row + 1])
        if is_weak.any():
            assert_allclose(head.keys[weak], query, atol=1e-5)
            for memory in memories:
                memory.data[weak] = memory.data[top[0]]
        stepper.step()
        assert head.ages[top[0]] == 1
        assert_allclose(head.weights, memories[0].detach(), atol=1e-4)
        assert_allclose(head.biases, memories[1].detach(), atol=1e-4)
