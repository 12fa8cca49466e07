"""Made-up reading times, and the regression as statsmodels computes it."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest

import hf_synlm

COLUMNS = {
    "column": "word",
    "group": "text",
    "position": "zone",
    "response": "rt",
    "frequency": "freq",
}
FLAGS = [part for name, value in COLUMNS.items() for part in (f"--{name}", value)]
VOCABULARY = ["a", "of", "the", "owls", "sleep", "really", "quietly", "night,", "=end."]
NUMBERS = ["delta_loglik", "low", "high", "in_sample"]


def made_up_times(lengths=(130, 120, 70, 60, 40, 30, 20, 20, 20, 20, 20)):
    """Times depend on `signal`, at the word and at the one before, and not on `noise`."""
    random = np.random.RandomState(0)
    count = sum(lengths)
    words = random.randint(len(VOCABULARY), size=count)
    texts = np.repeat(np.arange(len(lengths)) + 1, lengths)
    table = pd.DataFrame({"text": texts, "word": np.take(VOCABULARY, words)})
    table["zone"] = table.groupby("text").cumcount() + 1
    table["freq"] = random.uniform(1, 7, len(VOCABULARY)).round(2)[words]
    table["signal"], table["noise"] = random.gamma(3, 2, (2, count)).round(4)
    before = table.groupby("text").signal.shift(fill_value=6)
    effects = 4 * table.signal + 2 * before - 5 * table.freq
    table["rt"] = (300 + effects + random.normal(0, 20, count)).round(2)
    table["kind"] = random.choice([*"NVA"], count)
    return table


TIMES = made_up_times()


def single_readers(count=4):
    """TIMES for readers who differ in speed, and who read the texts in different orders."""
    random = np.random.RandomState(1)
    readers = []
    for reader in range(count):
        trial = random.permutation(TIMES.text.max() + 1)[TIMES.text]
        rt = TIMES.rt + 30 * (reader % 3) - 2 * trial + random.normal(0, 20, len(TIMES))
        readers.append(TIMES.assign(reader=reader + 1, trial=trial, rt=rt.round()))
    return pd.concat(readers, ignore_index=True)


READERS = single_readers()


def changed(column, rows, value, table=TIMES):
    table = table.astype({column: object})
    table.loc[rows, column] = value
    return table


def study(table, out, **settings):
    """Run the study on the made-up columns, with an empty report.html."""
    given = COLUMNS | {"predictor": "signal,noise"} | settings
    with mock.patch("hf_synlm.reporting.page.Page.html", lambda page: ""):
        return hf_synlm.reading(table, out=out, **given)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The study, without the report's HTML, which takes most of a run's time.

    A test that gives no `out` reads only the returned frames, so these are not written as files.
    """
    monkeypatch.setattr("hf_synlm.reporting.page.Page.html", lambda page: "")
    folders = (tmp_path / f"run{number}" for number in range(100))

    def ran(table=TIMES, out=None, **settings):
        if out:
            return study(table, out, **settings)
        with mock.patch("hf_synlm.studies.outputs.write_atomically", lambda path, content: None):
            return study(table, next(folders), **settings)

    return ran


def with_lags(table, predictor, spillover=2, item="text"):
    """The table with the columns `length0`, `freq1`, `x2` and so on, and `block`."""
    table = table.assign(length=table.word.str.len(), x=table[predictor])
    table["block"] = table.groupby([item, (table.zone - 1) // 50]).ngroup()
    texts = table.groupby(["text", "reader"] if "reader" in table else "text")
    lags = range(spillover + 1)
    names = ("length", "freq", "x")
    lagged = {f"{name}{lag}": texts[name].shift(lag) for name in names for lag in lags}
    return pd.concat([table, pd.DataFrame(lagged)], axis=1)


def ols_models(table, predictor, spillover=2, more="", item="text", punctuation=False):
    """The fitted rows, the regression with the predictor, and the baseline."""
    import statsmodels.formula.api as smf

    table = with_lags(table, predictor, spillover, item)
    table = table[(table.zone > 1) & (punctuation | ~table.word.str.contains("[,.]$"))].dropna()
    lags = range(spillover + 1)
    baseline = "rt ~ zone" + more + "".join(f" + length{lag} + freq{lag}" for lag in lags)
    full = baseline + "".join(f" + x{lag}" for lag in lags)
    return table, smf.ols(full, table), smf.ols(baseline, table)


def by_statsmodels(*arguments, **keywords):
    """Each row's held-out gain and block, and the gain in sample."""
    from scipy.stats import norm

    table, *models = ols_models(*arguments, **keywords)
    densities = np.empty((2, len(table)))
    for model, density in zip(models, densities, strict=True):
        for test in (table.block.to_numpy() % 10 == fold for fold in range(10)):
            fit = type(model)(model.endog[~test], model.exog[~test]).fit()
            means = fit.predict(model.exog[test])
            density[test] = norm.logpdf(model.endog[test], means, np.sqrt(fit.ssr / fit.nobs))
    in_sample = models[0].fit().llf - models[1].fit().llf
    return densities[0] - densities[1], table.block.to_numpy(), in_sample


def clustered(values, blocks):
    """The mean, its interval and its two-sided p-value."""
    from statsmodels.regression.linear_model import OLS

    model = OLS(values, np.ones(len(values)))
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": blocks}, use_t=True)
    return [fit.params[0], *fit.conf_int()[0], fit.pvalues[0]]


def expected_numbers(*arguments, **keywords):
    """The columns NUMBERS of fits.csv, by statsmodels."""
    gains, blocks, in_sample = by_statsmodels(*arguments, **keywords)
    return pytest.approx([*clustered(gains, blocks)[:3], in_sample])


def numbers(frames):
    [row] = frames["fits"][NUMBERS].to_numpy()
    return row.tolist()


def arpa(path, skew=1.0):
    """A bigram model over the vocabulary."""
    random = np.random.RandomState(1)
    unigrams = [f"{-skew} {word} 0" for word in [*VOCABULARY, "<s>", "</s>", "<unk>"]]
    bigrams = [
        f"{-skew * random.uniform(0.3, 2):.3f} {a} {b}" for a in VOCABULARY for b in VOCABULARY
    ]
    counts = [f"ngram 1={len(unigrams)}", f"ngram 2={len(bigrams)}"]
    lines = ["\\data\\", *counts, "\\1-grams:", *unigrams, "\\2-grams:", *bigrams, "\\end\\", ""]
    path.write_text("\n".join(lines))
    return str(path)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
