"""Two tests on a study of `roles`: are subjects easier first, and does case help verb-final and free orders?

Each is a contrast between values of the switch Clause, in bits a sentence. Its p is the share of the relabellings of
those values under which the contrast is at least as large, corrected over the models by Westfall and Young's step-down.
A sentence with case says who did what, and so costs even the true grammar more. Whether case helps a learner is
therefore decided on its distance from the oracle.
"""

import argparse
from itertools import permutations

import numpy as np
import pandas as pd

import hf_synlm
from hf_synlm.reporting.tables import TextTable
from hf_synlm.typology.significance import step_down

# Free order is left out of the first, since choosing among six orders costs bits that no learner can save.
SUBJECT_LAST_MINUS_FIRST = {
    "SOV": -1 / 2,
    "SVO": -1 / 2,
    "VSO": 0,
    "OSV": 0,
    "VOS": 1 / 2,
    "OVS": 1 / 2,
}
FINAL_AND_FREE_MINUS_SVO = {
    "SOV": 1 / 3,
    "OSV": 1 / 3,
    "free": 1 / 3,
    "SVO": -1,
    "VSO": 0,
    "VOS": 0,
    "OVS": 0,
}


def tested(values, weights):
    """`values` has a row for each model and fold, and a column for each value of Clause."""
    values = values[list(weights)].dropna()
    by_fold = (values @ pd.Series(weights)).groupby("model", sort=False)
    means = values.groupby("model", sort=False).mean()
    test = step_down(
        by_fold.mean().to_numpy(),
        np.array(list(permutations(weights.values()))) @ means.to_numpy().T,
    )
    return means.assign(
        contrast=by_fold.mean(),
        deviation=by_fold.std(),
        p=test.p_values,
        corrected=test.p_corrected,
    )


def by_clause(runs, column):
    """The means over Rel and Adposition, with a column for each value of Case and Clause."""
    groups = runs.groupby(["model", "fold", "Case", "Clause"], sort=False)[column]
    return groups.mean().where(groups.count() == 4).unstack(["Case", "Clause"], sort=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", help="a run of synlm wordorder --grammar roles, with all 56 orders"
    )
    tables = hf_synlm.load_run(parser.parse_args().folder)
    orders = tables["orders"]
    bits = by_clause(orders, "bits_per_sentence")
    mean, saved = (bits["case"] + bits["none"]) / 2, bits["none"] - bits["case"]
    results = {
        "Bits a sentence. The contrast is subject last minus subject first.": (
            mean,
            SUBJECT_LAST_MINUS_FIRST,
        ),
        "Bits that case saves. The contrast is verb-final and free minus SVO.": (
            saved,
            FINAL_AND_FREE_MINUS_SVO,
        ),
    }
    if "oracle" in saved.index:
        excess = (saved - saved.loc["oracle"].reindex(saved.index, level="fold")).drop("oracle")
        results["The same, of the distance from the oracle."] = excess, FINAL_AND_FREE_MINUS_SVO
    if "measures" in tables:
        switches = orders[["order", "Case", "Clause"]].drop_duplicates()
        measures = (
            tables["measures"].query("measure == 'ambiguity'").rename(columns={"measure": "model"})
        )
        ambiguity = by_clause(measures.merge(switches), "value")
        results["The same, of ambiguity."] = (
            ambiguity["none"] - ambiguity["case"],
            FINAL_AND_FREE_MINUS_SVO,
        )
    for caption, (values, weights) in results.items():
        print(TextTable.of(tested(values, weights), ".3f", caption).text(), end="\n\n")


if __name__ == "__main__":
    main()
