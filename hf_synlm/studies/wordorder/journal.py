"""What one run folder of the word-order study holds, as rows in a fixed order."""

from typing import Any

import pandas as pd

from hf_synlm.grammar.switches import Orders, Switch
from hf_synlm.io.documents import parse_json, validated
from hf_synlm.io.errors import error_at
from hf_synlm.io.files import read_text
from hf_synlm.models.registry import MEASURES
from hf_synlm.studies.folder import RunFolder
from hf_synlm.typology.perplexities import RUN_COLUMNS
from hf_synlm.typology.votes import Votes

ORACLE = "oracle"
MARGINAL, JOINT = "-marginal", "-joint"
_NO_ROWS = dict.fromkeys([*RUN_COLUMNS, "owner"], object) | dict.fromkeys(
    ["stage", "perplexity", "bits_per_word"], float
)


class Journal:
    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.description = folder, folder.description
        if (study := self.description["study"]) != "wordorder":
            raise error_at(folder.path, None, f"this is a run of the {study} study, and not of the word-order study")
        self.orders = Orders(tuple(Switch(**switch) for switch in self.description["switches"]))
        typology = folder.path / "typology.json"
        self.votes = validated(Votes, parse_json(typology, None, read_text(typology), "weighting"), typology)
        self.settings: dict[str, Any] = self.description["settings"]
        self.keep_diverged: bool = self.description["config"]["keep_diverged"]
        places = {name: place for place, name in enumerate(self.orders.names)}
        entries = sorted(folder.results.items(), key=lambda item: (item[0][1], places.get(item[0][2], -1), item[0][3]))
        self.rows = self._rows([entry for entry in entries if entry[0][0] != MEASURES])
        values = [(name, *key[1:], value) for key, own in entries if key[0] == MEASURES for name, value in own.items()]
        first = {name: place for place, name in enumerate(dict.fromkeys(row[0] for row in values))}
        values.sort(key=lambda row: first[row[0]])
        self.measures = pd.DataFrame(values, columns=["measure", *RUN_COLUMNS[1:], "value"]).astype({"value": float})

    def _rows(self, entries: list[tuple[Any, list[dict[str, Any]]]]) -> pd.DataFrame:
        """A sum over trees stands beside its model's own row, and a joint row that both of them gave counts once."""
        rows: dict[tuple[Any, ...], dict[str, Any]] = {}
        for (owner, fold, order, comp), result in entries:
            for row in result:
                key = (row["row"], fold, order, comp, row["stage"])
                own = {"model": row["row"], "owner": owner, "fold": fold, "order": order, "comp": comp} | row
                rows[key] = own | rows.get(key, {}) if owner.endswith(MARGINAL) else rows.get(key, {}) | own
        models = list(dict.fromkeys(name.removesuffix(MARGINAL) for name in self.description["model_settings"]))
        places = {model: place for place, model in enumerate(models)}

        def place(row: dict[str, Any]) -> tuple[Any, ...]:
            return places[row["owner"].removesuffix(MARGINAL)], row["model"].endswith(JOINT), row["model"], row["stage"]

        if not rows:
            return pd.DataFrame(columns=list(_NO_ROWS)).astype(_NO_ROWS)
        return pd.DataFrame(sorted(rows.values(), key=place))

    def model_settings(self) -> dict[str, dict[str, Any]]:
        """By the name of each row that is here."""
        owners = self.rows[["model", "owner"]].drop_duplicates("model").itertuples(index=False)
        return {model: self.description["model_settings"].get(owner, {}) for model, owner in owners}
