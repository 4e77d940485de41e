import numpy as np
import pytest

from memhead.heads.growing import GrowingHead


@pytest.mark.parametrize("n_labels", [2, 3])
def test_a_head_of_few_labels_calls_other_topics_unknown(n_labels):
    """Topics lie as far from each other as their rows do from them, as those of texts do."""
    rng = np.random.default_rng(0)
    centres, topics = rng.normal(size=(12, 140)), np.arange(1200) % 12
    vectors, head = centres[topics] + 0.7 * rng.normal(size=(1200, 140)), GrowingHead()
    is_known, is_first = topics < n_labels, np.arange(1200) < 600
    head.learn(vectors[is_known & is_first], topics[is_known & is_first])
    head.align()
    unknown = head.predict(vectors).unknown
    assert unknown[~is_known].mean() > 0.8
    assert unknown[is_known & ~is_first].mean() < 0.1
