"""The memory study's two models."""

from hf_synlm.models.architecture import Architecture, Learning


class Windowed(Architecture):
    learning: Learning = "trees"
    actions = (None,)

    def __init__(self, name: str) -> None:
        self.presets, self.model_type = {name: {}, name.replace("_", "-"): {}}, f"synlm_{name}"


COUNTED, NEURAL = ARCHITECTURES = Windowed("windowed"), Windowed("neural_windowed")
