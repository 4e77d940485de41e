import dataclasses

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from memhead.bench import ablations, journal, online
from memhead.bench.journal import Journal
from memhead.bench.method import Method
from memhead.bench.protocol import Protocol, seeds
from memhead.bench.streams import plane
from memhead.bench.streams.recipes import Recipe
from memhead.bench.streams.stream import Rows, Stream
from tests.shared_data import shared_file


def rows(mark):
    """Four intervals of one row. A row holds the mark of its split, and its label."""
    numbers = np.arange(4)
    return Rows(np.column_stack([np.full(4, mark), numbers]), numbers, numbers)


TRAIN, VAL, TEST = range(3)
STREAM = Stream("marked", list("abcd"), rows(TRAIN), rows(VAL), rows(TEST))


@dataclasses.dataclass
class Spy:
    """Right only on the split `knows`, and only on the labels that it was taught."""

    seed: int
    knows: int
    taught: list = dataclasses.field(default_factory=list)
    n_bytes = 7

    def partial_fit(self, X, y):
        assert (X[:, 0] == TRAIN).all()
        self.taught += y.tolist()

    def predict(self, X):
        return np.where((X[:, 0] == self.knows) & np.isin(X[:, 1], self.taught), X[:, 1], -1)


def spying(made, **fields):
    def make(**settings):
        made.append(Spy(**settings))
        return made[-1]

    return Method(make, **{"grid": {"knows": (TEST, VAL)}} | fields)


@pytest.fixture
def protocol(tmp_path):
    return Protocol(STREAM, Journal(tmp_path / "trials.jsonl"), 30, seeds(3))


def test_settings_are_chosen_on_validation_rows_at_half_the_stream(protocol):
    result = protocol.evaluate("spy", spying(made := []))
    assert (result["settings"], result["accuracy"]) == ({"knows": VAL}, 0)
    assert [spy.taught for spy in made] == [[0, 1]] * 2 + [[0, 1, 2, 3]] * 3
    assert [spy.seed for spy in made[2:]] == [1234, 123456, 12346578]


def test_a_row_of_the_matrix_is_a_moment(protocol):
    result = protocol.evaluate("spy", spying([], grid={"knows": (TEST,)}))
    assert result["runs"][0]["matrix"] == np.tri(4).tolist()
    assert (result["accuracy"], result["forward_transfer"], result["bytes"]) == (1, 0, 7)


def test_mean_and_deviation_are_over_the_seeds(protocol):
    method = Method(lambda seed: Spy(seed, TEST if seed == 1234 else VAL))
    result = protocol.evaluate("spy", method)
    assert (result["accuracy"], result["accuracy_std"]) == pytest.approx((1 / 3, 2**0.5 / 3))
    assert result["accuracy_se"] == pytest.approx(1 / 3)
    assert [run["accuracy"] for run in result["runs"]] == [1, 0, 0]


@pytest.mark.parametrize(("refits", "newest"), [(False, 1), (True, None)])
def test_between_full_tests_only_the_newest_interval_is_tested(protocol, refits, newest):
    method = spying([], grid={"knows": (TEST,)}, refits=refits)
    protocol.evaluate("spy", method)  # Its trials must not be taken for the sparse ones.
    result = dataclasses.replace(protocol, test_every=2).evaluate("spy", method)
    expected = [[1, 0, 0, 0], [1, 1, 0, 0], [None, None, newest, None], [1, 1, 1, 1]]
    assert result["runs"][0]["matrix"] == expected
    assert (result["incremental_accuracy"], result["forgetting"]) == (1, None if refits else 0)


def test_an_interrupted_run_resumes_even_after_a_torn_write(protocol):
    def make_three(**settings):
        if len(made) == 3:
            raise KeyboardInterrupt
        return method.make(**settings)

    method, path = spying(made := []), protocol.journal.path
    with pytest.raises(KeyboardInterrupt):
        protocol.evaluate("spy", dataclasses.replace(method, make=make_three))
    path.write_bytes(path.read_bytes()[:-5])

    def trials_run(method, fresh=False):
        made.clear()
        dataclasses.replace(protocol, journal=Journal(path, fresh=fresh)).evaluate("spy", method)
        return len(made)

    assert [trials_run(method), trials_run(method), trials_run(method, fresh=True)] == [3, 0, 5]
    assert trials_run(dataclasses.replace(method, version="edited")) == 5


@pytest.mark.parametrize(
    ("edited", "is_reused"),
    [
        ("heads/a.py", False),
        ("nn/a.py", False),
        ("bench/a.py", False),
        ("bench/report/a.py", True),
    ],
)
def test_a_trial_is_not_reused_by_other_code(tmp_path, monkeypatch, edited, is_reused):
    monkeypatch.setattr(journal, "_PACKAGE", tmp_path)
    monkeypatch.setattr(journal, "_code_version", journal._code_version.__wrapped__)
    (tmp_path / edited).parent.mkdir(parents=True)
    for code in ("old", "new"):
        (tmp_path / edited).write_text(code)
        result = Journal(tmp_path / "trials.jsonl").once("trial", {"code": code}.copy)
    assert result == {"code": "old" if is_reused else "new"}


def test_the_aligned_memory_head_recalls_old_classes_and_counts_its_sketches():
    labels = np.repeat(np.arange(6), 40)
    X = (3 + np.eye(6)[labels] + np.random.default_rng(0).normal(0, 0.1, (240, 6))).astype("f4")
    methods = online.online_methods(Stream("near", list("abcdef"), *[Rows(X, labels, labels)] * 3))
    plain, aligned = (
        methods[name].make(seed=0, n_units=2).partial_fit(X, labels)
        for name in ("memory", "memory-aligned")
    )
    assert (plain.predict(X) == labels).mean() < 0.5 < 0.9 < (aligned.predict(X) == labels).mean()
    assert aligned.n_bytes == sum(it.nbytes for it in aligned.head.to_state()[0].values())
    assert plain.n_bytes < aligned.n_bytes / 2


def test_a_buffer_larger_than_the_stream_holds_the_stream():
    method = online.online_methods(STREAM, 10**15)["der"]
    learner = method.make(seed=0, **method.draws(1)[0] | {"learning_rate": 0.01})
    assert learner.partial_fit(STREAM.train.X.astype("f4"), STREAM.train.y).buffer.size == 4


@pytest.mark.parametrize("name", ["der", "memory"])
def test_a_draw_that_diverges_loses_and_a_run_that_diverges_is_flagged(protocol, name):
    stream = plane.generate("modes-cdi")
    method = online.online_methods(stream)[name]
    sound = method.draws(3)[-1] | {"weight_decay": 0.0}
    wild = sound | {"learning_rate": 1e39}
    protocol = dataclasses.replace(protocol, stream=stream, n_draws=2, seeds=[0])
    result = protocol.evaluate(name, dataclasses.replace(method, suggested=[wild, sound]))
    assert (result["settings"], result["diverged"]) == (sound, 0)
    result = protocol.evaluate(name, Method(method.make, suggested=[wild]))
    assert (result["accuracy"], result["diverged"]) == (0, 1)


def test_draws_are_distinct_and_start_with_the_papers_best():
    methods = online.online_methods(plane.generate("modes-cdi"))
    for name in ("memory", "der++", "moe"):
        draws = methods[name].draws(30)
        assert len({tuple(sorted(draw.items())) for draw in draws}) == 30
        assert methods[name].draws(7) == draws[:7]
    assert methods["memory"].draws(1)[0].items() >= {"learning_rate": 0.1, "top_k": 2}.items()
    assert len({draw["learning_rate"] for draw in methods["mir"].draws(5)}) == 5
    assert len(methods["vanilla"].draws(30)) == 15  # All that its grid holds.


def test_buffers_are_the_papers_or_match_the_memory_heads_cost():
    def replay(stream, **options):
        grid = online.online_methods(stream, **options)["er-reservoir"].grid
        return grid["capacity"], max(grid["replayed"])

    wide = Rows(np.eye(4, dtype=np.float32), np.arange(4), np.arange(4))
    assert replay(STREAM) == ((8,), 8)
    assert replay(Stream("wide", list("abcd"), wide, wide, wide)) == ((1000,), 10)
    assert replay(STREAM, replayed=3) == ((8,), 3)
    assert online.replayed_at_equal_compute({"n_units": 8, "top_k": 2}, 4) == 4  # 8/4 + 2 + 1 − 1
    assert online.replayed_at_equal_compute({"n_units": 25, "top_k": 5}, 100) == 6


def test_on_features_eight_draws_try_both_networks_at_four_rates():
    wide = Rows(np.eye(4, dtype=np.float32), np.arange(4), np.arange(4))
    draws = online.online_methods(Stream("wide", list("abcd"), wide, wide, wide))["der"].draws(30)
    tried = {(draw["hidden"], draw["learning_rate"], draw["alpha"]) for draw in draws[:8]}
    assert tried == {(h, rate, 0.5) for h in (0, 100) for rate in (1e-4, 1e-3, 1e-2, 1e-1)}
    assert len({tuple(sorted(draw.items())) for draw in draws}) == 30


def test_buffer_sizes_are_rows_or_shares():
    assert online.capacities("20%, 0.8%,1000,.001%,192", 24_000) == [1, 192, 1000, 4800]


def test_the_authors_preset_has_their_form():
    methods = online.online_methods(plane.generate("modes-cdi"), preset="authors", optimizer="adam")
    made = {name: it.make(seed=0, **it.draws(1)[0]) for name, it in methods.items()}
    summed = {name for name, it in made.items() if getattr(it, "summed", False)}
    assert summed == {"er-random", "er-reservoir", "mir", "bic"}
    networks = [it.network for it in made.values() if hasattr(it, "network")]
    assert {(it.activation, it.optimizer) for it in networks} == {("tanh", "adam")}
    assert made["er-random"].buffer.chance == 0.5
    assert made["mir"].candidates <= made["mir"].replayed
    heads = [made[name].head.settings for name in ("memory", "memory-as-coded", "memory-aligned")]
    assert [(it.form, it.n_classes) for it in heads] == [("paper", 4), ("authors", 4), ("paper", 4)]


def test_a_sweep_changes_one_setting_at_a_time():
    chosen = online.memory_method(STREAM).draws(1)[0]
    swept = ablations.sweeps(STREAM, chosen)
    assert swept["n_units=16"].draws(30) == [chosen | {"n_units": 16}]
    assert swept["key_rate=0.001"].draws(30) == [chosen | {"key_rate": 0.001}]


def test_the_memory_head_reaches_85_percent_on_the_authors_modes(protocol, tmp_path):
    stream = Recipe(str(shared_file("plane/modes-cdi"))).stream(tmp_path)
    protocol = dataclasses.replace(protocol, stream=stream)
    assert protocol.evaluate("memory", online.memory_method(stream))["accuracy"] >= 0.85


@pytest.mark.parametrize(("given", "used"), [({}, 1), ({"blas_threads": None}, 2)])
def test_every_blas_has_one_thread_during_a_trial(protocol, given, used):
    def threads():
        return {it["num_threads"] for it in threadpool_info() if it["user_api"] == "blas"}

    class Counting(Spy):
        def predict(self, X):
            seen.update(threads())
            return super().predict(X)

    if not threads():
        pytest.skip("threadpoolctl cannot control this BLAS")
    seen = set()
    with threadpool_limits(2, "blas"):
        method = Method(Counting, {"knows": (TEST, VAL)})
        dataclasses.replace(protocol, **given).evaluate("spy", method)
        assert (seen, threads()) == ({used}, {2})
