"""A study says how much time is left only where its first results can tell."""

import time

import pytest

from hf_synlm import run_study
from hf_synlm.io import progress
from hf_synlm.studies.runner import Runner
from hf_synlm.studies.study import Outcome


@pytest.mark.parametrize(
    ("models", "has_estimate"), [("3gram,3gram-lc", True), ("srn", True), ("3gram,srn", False)]
)
def test_time_left(models, has_estimate, capsys, monkeypatch, tmp_path):
    said = []

    def stop_after_one_result(runner, missing):
        yield Outcome({missing[0][0].keys[0]: []})
        deadline = time.monotonic() + 20
        while time.monotonic() < deadline and not said:
            time.sleep(0.01)
            said.extend(line for line in capsys.readouterr().err.split("\n") if ": 1 of" in line)
        raise KeyboardInterrupt

    monkeypatch.setattr(progress, "LOG_PAUSES", (0.01, 0.01))
    monkeypatch.setattr(Runner, "_outcomes", stop_after_one_result)
    with pytest.raises(KeyboardInterrupt):
        run_study("wordorder", tmp_path, grammar="sixorders", models=models, sentences=30, folds=0)
    assert "so far" in said[0]
    assert ("left" in said[0]) == has_estimate
