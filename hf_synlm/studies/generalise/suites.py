"""Testing the models of `synlm generalise` on the user's own suites, which `--suite` names."""

import math
from typing import TYPE_CHECKING, Any

from hf_synlm.data.sources.base import digest_of
from hf_synlm.io.notes import kept_notes, note
from hf_synlm.models.language_model import Method
from hf_synlm.studies.comparison.measuring import Scored

if TYPE_CHECKING:
    from hf_synlm.evaluation.suites.items import Suite


class UserSuites:
    """The suites of some files, which are read once and travel to the workers.

    Args:
        paths: Files or folders, as `synlm suite` takes them, or None.

    Attributes:
        digests: A digest of each suite, by its name. Results are stored under the digest, so those
            of a suite that has since been edited are never shown.
    """

    def __init__(self, paths: list[str] | None) -> None:
        self._suites: list[Suite] = []
        if paths:
            from hf_synlm.evaluation.suites.files import read_suites

            self._suites = read_suites(paths)
        self.digests = {
            suite.name: digest_of(suite.items, repr(suite.predictions), suite.metric)
            for suite in self._suites
        }

    def are_in(self, result: list[dict[str, Any]]) -> bool:
        """Return whether a stored result has all these suites. If not, its model trains again.

        Args:
            result: One model's lines of the table. Each includes what `results` returned for it.
        """
        stored = {digest for line in result for digest in line.get("suites", ())}
        return stored.issuperset(self.digests.values())

    def results(self, scored: Scored, gives_notes: bool) -> dict[str, Any]:
        """Test a model on the suites, once its training is over.

        Args:
            scored: The model, which is one member of a group that trained together.
            gives_notes: Whether to pass on the notes about unknown words and ties, which every
                fold would repeat with other counts.

        Returns:
            `{"suites": {digest: [right items, all items]}}`, with None for the counts if the model
            cannot be tested. It is empty if there are no suites, or if the training is not over.
        """
        if not self._suites or scored.stage < 1:
            return {}
        from hf_synlm.evaluation.suites.outcomes import outcomes_of

        counts: dict[str, list[int] | None] = dict.fromkeys(self.digests.values())
        obstacle = _obstacle(scored)
        if obstacle:
            note(f"{scored.line.name} has no result on the suites, since {obstacle}")
            return {"suites": counts}
        model = scored.line.model.member(scored.member)
        with kept_notes(passed_on=gives_notes):
            outcomes = outcomes_of(model, self._suites, Method(beam=scored.work.config.beam))
        for outcome in outcomes:
            is_correct = outcome.correct[0]  # a suite's accuracy is that of its first prediction
            counts[self.digests[outcome.suite.name]] = [int(is_correct.sum()), len(is_correct)]
        return {"suites": counts}


def _obstacle(scored: Scored) -> str | None:
    """Return why a model cannot be tested on suites, or None if it can."""
    design = next(
        learner.design for learner in scored.work.learners if scored.line.name in learner.line_names
    )
    is_parser = design.strategy != "words"  # it predicts parser actions as well as words
    is_neural = scored.work.learners[0].placement == "accelerators"  # no others train on GPUs
    # The study scores a count-based parser on given trees, and suites have none.
    if is_parser and not is_neural:
        return "it is given trees here; keep it with --save-models, and use `synlm suite`"
    if not scored.scores.by_word:
        return "it gives one cost for a whole sentence, and none for its words"
    if math.isnan(scored.scores.total_nats):
        return "its training has diverged"
    return None
