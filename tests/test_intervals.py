"""Student's intervals and Holm's correction, against SciPy, statsmodels and closed forms."""

import numpy as np
import pytest
from scipy import stats

from hf_synlm.intervals import clustered_mean, holm, p_phrase, p_text, student_mean

VALUES = np.random.default_rng(0).normal(0.3, 1, 40)


def test_a_mean_is_scipys_t_test():
    found, expected = student_mean(VALUES), stats.ttest_1samp(VALUES, 0)
    assert (found.low, found.high) == pytest.approx(expected.confidence_interval())
    assert found.p_value == pytest.approx(expected.pvalue)
    one_sided = stats.ttest_1samp(VALUES, 0, alternative="greater")
    assert found.p_above_zero == pytest.approx(one_sided.pvalue)


def test_shared_training_data_widens_the_interval():
    plain, widened = student_mean(VALUES[:5]), student_mean(VALUES[:5], overlap=1 / 8)
    assert widened.margin / plain.margin == pytest.approx(np.sqrt(1 + 5 / 8))


def test_clusters_give_statsmodels_interval():
    from statsmodels.regression.linear_model import OLS

    clusters = np.random.default_rng(1).choice([0, 1, 2, 5, 9], len(VALUES))
    fit = OLS(VALUES, np.ones(len(VALUES))).fit(
        cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True
    )
    found = clustered_mean(VALUES, clusters)
    assert [found.low, found.high] == pytest.approx(fit.conf_int()[0])
    assert found.p_value == pytest.approx(fit.pvalues[0])


@pytest.mark.parametrize(
    "estimate", [student_mean, lambda values: clustered_mean(values, np.arange(len(values)))]
)
def test_values_that_do_not_vary_are_no_evidence(estimate):
    for values in ([2.0], [2.0, 2.0 + 1e-14, 2.0]):
        found = estimate(np.array(values))
        assert found.mean == pytest.approx(2)
        assert np.isnan([found.low, found.high, found.p_value]).all()
    rounding = estimate(np.array([1e-14, 1.1e-14, 1.2e-14]))
    assert (rounding.low, rounding.high, rounding.p_value) == (0, 0, 1)


def test_holm_is_statsmodels_and_skips_tests_that_were_not_made():
    from statsmodels.stats.multitest import multipletests

    p_values = [0.04, 0.001, 0.03, 0.5, 0.031, 0.9]
    corrected = holm(np.array([np.nan, *p_values]))
    assert np.isnan(corrected[0])
    assert corrected[1:] == pytest.approx(multipletests(p_values, method="holm")[1])


def test_p_values_in_print():
    assert [p_text(p) for p in (0.0004, 0.001, 0.0421, np.nan)] == ["<0.001", "0.001", "0.042", "–"]
    assert [p_phrase(p) for p in (0.0004, 0.0421)] == ["p < 0.001", "p = 0.042"]


def test_the_widened_interval_holds_its_level_where_folds_share_their_luck():
    """In Nadeau and Bengio's model, folds that test on 1 part and train on 8 correlate at 1/9."""
    random = np.random.default_rng(0)
    folds = random.normal(size=(3_000, 5)) + random.normal(size=(3_000, 1)) / np.sqrt(8)
    plain, widened = (
        np.mean([student_mean(values, overlap).p_value < 0.05 for values in folds])
        for overlap in (0, 1 / 8)
    )
    print(plain, widened)
    assert plain > 0.075
    assert 0.04 < widened < 0.06
