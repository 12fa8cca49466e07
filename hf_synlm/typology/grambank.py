"""The word-order features of WALS, worked out from those of Grambank.

Grambank asks whether an order is possible, and WALS asks which order is dominant. So a language
gets a WALS code only where Grambank allows it just that one order.
"""

from collections.abc import Mapping

_ANY_BUT_VS = ("1", "3", None)  # the answers to GB130: SV, both orders, or unknown
# For each WALS feature, its codes, each with the Grambank answers that give it. None stands for an
# unknown answer. Where Grambank asks a yes-no question, 1 is yes and 0 is no.
_RULES: dict[str, list[tuple[str, dict[str, tuple[str | None, ...]]]]] = {
    # In 82A and in GB130, 1 is SV and 2 is VS. GB130 is about intransitive clauses.
    "82A": [("1", {"GB130": ("1",)}), ("2", {"GB130": ("2",)})],
    # In 83A, 1 is OV and 2 is VO.
    # GB131, GB132 and GB133 ask whether the verb may stand first, between its arguments, and last.
    # A verb between them means SVO or OVS. In WALS it means SVO for 474 of the 478 languages that
    # are not VS, but for only 13 of the 20 that are. So those that are VS get no code, unless
    # their verb may also stand first.
    "83A": [
        ("1", {"GB131": ("0",), "GB132": ("0",), "GB133": ("1",)}),
        ("2", {"GB131": ("1",), "GB133": ("0",)}),
        ("2", {"GB132": ("1",), "GB133": ("0",), "GB130": _ANY_BUT_VS}),
    ],
    # In 85A, 1 is postpositions and 2 is prepositions.
    # GB074: there are prepositions. GB075: there are postpositions.
    "85A": [("1", {"GB074": ("0",), "GB075": ("1",)}), ("2", {"GB074": ("1",), "GB075": ("0",)})],
    # In 87A and in GB193, 1 is the adjective before its noun, and 2 after it.
    "87A": [("1", {"GB193": ("1",)}), ("2", {"GB193": ("2",)})],
    # In 90A, 1 is the relative clause after its noun, and 2 before it.
    # GB327: a relative clause can follow its noun. GB328: it can precede it.
    "90A": [("1", {"GB327": ("1",), "GB328": ("0",)}), ("2", {"GB327": ("0",), "GB328": ("1",)})],
}


def grambank_features(wals_feature: str) -> list[str]:
    """Return the Grambank features from which `wals_feature` is worked out, if it can be."""
    return sorted({feature for _, answers in _RULES.get(wals_feature, []) for feature in answers})


def grambank_answers(feature: str) -> set[str]:
    """Return the answers to the Grambank `feature` that help to settle some WALS code."""
    wanted = [answers.get(feature, ()) for rules in _RULES.values() for _, answers in rules]
    return {answer for accepted in wanted for answer in accepted if answer is not None}


def wals_code(wals_feature: str, answers: Mapping[str, str]) -> str | None:
    """Return the code in `wals_feature` that a language's Grambank `answers` settle, or None."""
    for code, wanted in _RULES[wals_feature]:
        if all(answers.get(feature) in accepted for feature, accepted in wanted.items()):
            return code
    return None
