"""The settings that say which models are compared, and how each is trained and scored."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator

from hf_synlm import flags
from hf_synlm.flags import Option
from hf_synlm.io import limits
from hf_synlm.io.documents import AnyCase, Schema
from hf_synlm.models.configs import fields_named
from hf_synlm.models.recipe import CONVERGING, Precision, Recipe, RecipeName
from hf_synlm.search.beam import Beam
from hf_synlm.studies.settings import CommaList, File, Positive, Seed, StudySettings, config_path

# An n-gram reads words alone, or the actions of a top-down, bottom-up or left-corner parser.
NGRAM_MODELS = [
    f"{order}gram{actions}" for actions in ("", "-td", "-bu", "-lc") for order in (3, 4, 5)
]
FoldIndex = Annotated[int, Field(ge=0, lt=limits.FOLDS)]
Sentences = Annotated[int, Field(ge=10, le=limits.SENTENCES)]
Shares = CommaList[Annotated[float, Field(gt=0, le=1)]]
PairCount = Annotated[int, Field(ge=0, le=10_000)]
ParseCount = Annotated[int, Field(ge=1, le=100_000)]


class FewShot(Schema):
    """How a pretrained model is prompted with training sentences.

    Each of the `prompts` shows `shots` training sentences. `sentences` is the number of test
    sentences to score, or None for all.
    """

    shots: Annotated[int, Field(ge=0)] = 10
    prompts: Positive = 5
    sentences: Positive | None = None
    dtype: Annotated[Literal["float32", "bfloat16", "float16"], AnyCase] = "float32"
    batch_size: Positive = 16


class ComparisonSettings(StudySettings):
    """The settings of any study that trains several models on several languages.

    A run folder has one value of each setting in `FIXED`. It keeps those in `REMEMBERED` until a
    command changes them. Those in `FILES` hold paths.
    """

    FIXED: ClassVar[tuple[str, ...]] = (
        "seed",
        "tokenizer",
        "sentences",
        "max_train_length",
        "training_seed",
    )
    REMEMBERED: ClassVar[tuple[str, ...]] = ("keep_diverged",)
    FILES: ClassVar[tuple[str, ...]] = ("plugins",)

    tokenizer: Annotated[
        Literal["bpe", "sentencepiece", "word"],
        AnyCase,
        Option(
            "How words are split into the tokens that a model reads. With word, they stay whole."
        ),
    ] = "bpe"
    sentences: Annotated[
        Sentences,
        Option("The number of sentences in each fold, of which 80% are for training.", "N"),
    ] = 20_000
    max_train_length: Annotated[Positive | None, flags.MAX_TRAIN_LENGTH] = None
    training_seed: Annotated[
        Seed | Literal["corpus"],
        AnyCase,
        Option(
            "Draw the first weights and the batches of all corpora from this one seed.  "
            "[default: corpus, which gives each its own seed]",
            "N|corpus",
        ),
    ] = "corpus"
    models: Annotated[
        CommaList[str],
        Option(
            "The models to train, with commas between them.  [default: the 12 n-gram models]",
            "NAMES",
        ),
    ] = NGRAM_MODELS
    folds: Annotated[
        CommaList[FoldIndex], Option("The folds to run, with commas between them.", "NUMBERS")
    ] = [0, 1, 2, 3, 4]
    training: Annotated[
        RecipeName,
        AnyCase,
        Option(
            "How neural models are trained: until they converge, or as in Kuribayashi et al. "
            "(2024)."
        ),
    ] = "converging"
    epochs: Annotated[
        Positive | None,
        Option(
            "How many times a neural model reads its training set.  [default: chosen from the "
            "corpus, or 10 with --training paper]",
            "N",
        ),
    ] = None
    # Settings without an `Option` have no flag. A config file or --set gives them.
    recipe: Recipe = Recipe()  # the learning rate, batch size and so on of the neural models
    rnng_recipe: Recipe = Recipe()  # the same for RNNGs, whose batches count sentences, not tokens
    # The fields of a model's config, by the model's name. `config_name` names a whole config, such
    # as a file, and the other fields override it.
    architectures: dict[str, dict[str, Any]] = {}
    parameters: Annotated[
        Positive | None,
        Option("Make each neural model wider or narrower, until it has about N parameters.", "N"),
    ] = None
    precision: Annotated[
        Precision,
        AnyCase,
        Option("The number type of the training. auto is bfloat16 on a recent GPU, else float32."),
    ] = "auto"
    beam: Beam = Beam()
    guide: Annotated[
        bool, Option("Whether a parser's search always keeps the true grammar's parses.")
    ] = True
    parses: Annotated[
        ParseCount,
        Option(
            "Use at most N parses of a sentence, for the -marginal models and for --guide.", "N"
        ),
    ] = 100
    search_sentences: Annotated[
        Positive | None,
        Option(
            "Score only the first N test sentences under a model that searches for trees.  "
            "[default: all]",
            "N",
        ),
    ] = None
    fewshot: FewShot = FewShot()
    pairs: Annotated[
        PairCount, Option("Also test on N minimal pairs of each kind, in each language.", "N")
    ] = 0
    curve: Annotated[
        Shares | None, Option("Also score at these shares of training, as in 0.1,0.3.", "SHARES")
    ] = None
    curve_over: Annotated[
        Literal["updates", "data"],
        AnyCase,
        Option(
            "What the shares of --curve count for a neural model: the updates of one "
            "training, or the data, with a new training for each share."
        ),
    ] = "updates"
    whole_sentences: Annotated[
        bool | None,
        Option(
            "Train neural models on whole sentences, and not on blocks that cross sentences.  "
            "[default: yes, except with --training paper]",
            names="--whole-sentences/--no-whole-sentences",
        ),
    ] = None
    keep_diverged: Annotated[bool, flags.KEEP_DIVERGED] = False
    save_models: Annotated[bool, Option("Keep every model as a checkpoint.")] = False
    plugins: Annotated[
        CommaList[File] | None,
        Option("Python files or modules that register models or perturbations.", "NAMES"),
    ] = None
    device: Annotated[
        str,
        AnyCase,
        Option(
            "Where neural models are trained.  [default: auto, which is every GPU, or else "
            "the CPU]",
            "auto|cpu|cuda|cuda:N",
        ),
    ] = "auto"
    group_size: Annotated[
        Positive | None,
        Option(
            "How many neural models are trained together, as one group.  [default: chosen for "
            "the device]",
            "N",
        ),
    ] = None

    @classmethod
    def defaults(cls, *names: str) -> dict[str, Any]:
        """Return the default values of the settings with these names."""
        return cls.model_construct().model_dump(include=set(names))

    def stored(self) -> dict[str, Any]:
        """Return the settings as run.json keeps them.

        Each architecture has its own defaults for a recipe, so only the parts that the user gave
        are kept.
        """
        recipes: dict[str, Any] = {"recipe": {}, "rnng_recipe": {}}
        return super().stored() | recipes | self.given(*recipes)

    @field_validator("architectures")
    @classmethod
    def _lower_case_names(cls, architectures: dict[str, Any]) -> dict[str, Any]:
        lowered = {name.lower(): fields for name, fields in architectures.items()}
        if len(lowered) < len(architectures):
            raise ValueError("two names differ only in letter case")
        return lowered

    @classmethod
    def with_paths_from(cls, folder: Path, name: str, value: Any) -> Any:
        """Return a config file's `value` of the setting `name`, with `folder` before its paths.

        `folder` holds that file. A `config_name` counts as a path only if it exists there.
        """
        if name != "architectures":
            return super().with_paths_from(folder, name, value)
        architectures = {}
        for key, fields in value.items():
            architectures[key] = dict(fields)
            if "config_name" in fields:
                file = config_path(folder, str(fields["config_name"]))
                if file.exists():
                    architectures[key]["config_name"] = str(file)
        return architectures

    def with_named_configs_read(self) -> Self:
        """Replace each `config_name` by its fields, so that no worker or folder needs its file."""
        architectures = {}
        for name, given in self.architectures.items():
            fields = dict(given)
            if "config_name" in fields:
                named = str(fields.pop("config_name"))
                # Only --training paper keeps the dropout of a config that comes with hf_synlm.
                fields = fields_named(named, papers_dropout=self.training != CONVERGING) | fields
            architectures[name] = fields
        return self.model_copy(update={"architectures": architectures}) if architectures else self
