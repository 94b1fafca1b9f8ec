import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from ppl_hdp import TopicModel
from ppl_hdp.selection.splits import select_tokens_by_content
from tests.support import assert_mean_close, planted, recovery_error

QUICK = {"warmup": 4, "draws": 2, "n_jobs": 1}


@parametrize_with_checks([TopicModel(2, **QUICK), TopicModel(**QUICK)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_pipeline_from_text_to_classes():
    texts = ["cat dog pet cat vet", "bank loan rate bank fund", "dog vet pet", "fund rate loan"] * 10
    steps = CountVectorizer(), TopicModel(2, draws=10, random_state=0), LogisticRegression()
    pipeline = make_pipeline(*steps).fit(texts, [0, 1] * 20)
    assert list(pipeline.predict(["my cat and dog", "a bank loan"])) == [0, 1]
    assert list(pipeline[:2].get_feature_names_out()) == ["topicmodel0", "topicmodel1"]


def test_a_grid_search_finds_enough_topics():
    counts, truth = planted(4, 120, 60, 80, seed=0)
    search = GridSearchCV(TopicModel(warmup=60, draws=10, random_state=0), {"n_components": [1, 2, 4]}, cv=2)
    best = search.fit(counts).best_estimator_
    assert best.n_components == 4
    assert recovery_error(truth, best.components_ / best.components_.sum(1, keepdims=True)).max() < 0.2
    assert best.components_.sum() == pytest.approx(counts.sum() + 4 * 60 * best.topic_word_prior_)


def test_one_topic_scores_as_the_unigram_does():
    counts = np.tile([400, 400, 400, 400], (20, 1))
    assert TopicModel(1, random_state=0, **QUICK).fit(counts).perplexity(counts) == pytest.approx(4, rel=1e-3)


def test_a_document_has_the_same_score_in_any_row_and_any_batch():
    counts, _ = planted(3, 30, 40, 50, seed=0)
    model = TopicModel(3, random_state=0, **QUICK).fit(counts)
    shuffled = counts[np.random.default_rng(0).permutation(30)]
    assert model.score(shuffled) == pytest.approx(model.score(counts))
    assert model.perplexity(shuffled) == pytest.approx(model.perplexity(counts))
    assert model.score(counts[:11]) + model.score(counts[11:]) == pytest.approx(model.score(counts))


def test_the_scored_tokens_are_a_binomial_half_of_each_cell():
    counts = sp.csr_matrix(np.random.default_rng(0).poisson([0.5, 3, 200] * 4, (4000, 12)))
    scored = select_tokens_by_content(counts).toarray()
    residuals = 2 * scored - counts.toarray()
    assert_mean_close(residuals, 0)
    assert_mean_close(residuals**2 - counts.toarray(), 0)
    assert_mean_close(residuals[:, 1:] * residuals[:, :-1], 0)


def test_the_width_is_n_components_even_when_topics_stay_empty():
    model = TopicModel(30, doc_topic_prior=0.1, topic_word_prior=0.5, random_state=0, **QUICK)
    proportions = model.fit_transform([[2, 0], [0, 0], [0, 1]])
    assert proportions.shape == (3, 30) and np.allclose(proportions.sum(axis=1), 1)
    assert model.components_.shape == (30, 2) and model.components_.min() > 0
    assert (model.doc_topic_prior_, model.topic_word_prior_) == pytest.approx((0.1, 0.5))


def test_tf_idf_is_refused():
    with pytest.raises(ValueError, match="TF-IDF"):
        make_pipeline(TfidfTransformer(), TopicModel(2)).fit([[1, 2], [3, 1]])
