"""What a model is made of, and so which backends can run it."""

import posixpath
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from ilk.encoders.onnx.bert_family import is_bert
from ilk.encoders.pooling import ACTIVATIONS
from ilk.encoders.source import ModelFiles
from ilk.errors import InputError

WEIGHTS = "model.safetensors"
TOKENIZER = "tokenizer.json"
STATIC = "StaticEmbedding"
ONNX_FILES = ("onnx/model.onnx", "model.onnx")
SETTINGS = (
    "modules.json",
    "config.json",
    "config_sentence_transformers.json",
    "sentence_*_config.json",
    "tokenizer*.json",
    "special_tokens_map.json",
    "added_tokens.json",
)
# In order of preference. The second kind is left to torch, which loads only tensors from it.
WEIGHT_KINDS = (("model*.safetensors", "model.safetensors.index.json"), ("pytorch_model*.bin*",))


@dataclass(frozen=True)
class Module:
    """One step of a sentence-transformers model: Transformer, Pooling, Dense and so on."""

    kind: str
    folder: str

    def file(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, name))


class Layout:
    def __init__(self, source: ModelFiles) -> None:
        self.source = source
        listed = [self._module(entry) for entry in source.read("modules.json")]
        self.modules = listed or self._unlisted_modules()
        self.first = self.modules[0]
        self.tokenizer = self.first.file(TOKENIZER)
        if self.tokenizer not in source.files:
            raise source.lacks(TOKENIZER)
        if not (self.onnx_files() or self._weights(self.first)):
            raise source.lacks(f"weights ({WEIGHTS} or model.onnx)")

    def of_kind(self, kind: str) -> list[Module]:
        return [module for module in self.modules if module.kind == kind]

    def config(self, module: Module) -> Any:
        file = module.file("config.json")
        if file not in self.source.files and module.kind in ("Pooling", "Dense"):
            raise self.source.lacks(file)
        return self.source.read(file)

    def transformer_settings(self) -> Any:
        files = self._matching(self.first, ("sentence_*_config.json",))
        return self.source.read(files[0] if files else self.first.file("sentence_bert_config.json"))

    def is_supported(self) -> bool:
        """Whether ilk can run every module after the transformer without torch."""
        kinds = [module.kind for module in self.modules]
        dense = self.of_kind("Dense")
        usual = [STATIC] if self.is_static() else ["Transformer", "Pooling"]
        usual += ["Dense"] * len(dense)
        task = self.transformer_settings().get("transformer_task", "feature-extraction")
        return (
            kinds in (["Transformer"], usual, [*usual, "Normalize"])
            and task == "feature-extraction"
            and all(map(self._is_supported_dense, dense))
        )

    def is_static(self) -> bool:
        return self.first.kind == STATIC

    def has_safetensors(self) -> bool:
        return self.source.has(self.first.file(WEIGHTS))

    def is_plain_bert(self) -> bool:
        return is_bert(self.config(self.first)) and self.has_safetensors()

    def activation(self, dense: Module) -> str:
        return str(self.config(dense).get("activation_function", "Tanh")).rpartition(".")[2]

    def onnx_files(self) -> list[str]:
        """The model's own graph, then any files of weights that lie beside it."""
        for graph in map(self.first.file, ONNX_FILES):
            if graph in self.source.files:
                return sorted(file for file in self.source.files if file.startswith(graph))
        return []

    def torch_files(self) -> set[str]:
        """What sentence-transformers needs to load the model."""
        modules = [Module("", ""), *self.modules]
        settings = {file for module in modules for file in self._matching(module, SETTINGS)}
        return settings.union(*map(self._weights, self.modules))

    def _unlisted_modules(self) -> list[Module]:
        """With no list of modules, sentence-transformers takes the mean of a bare transformer."""
        config = self.source.read("config.json")
        if config.get("model_type") != "model2vec":
            return [Module("Transformer", "")]
        kinds = [STATIC, "Normalize"] if config.get("normalize") else [STATIC]
        return [Module(kind, "") for kind in kinds]

    def _weights(self, module: Module) -> list[str]:
        return next(filter(None, (self._matching(module, kind) for kind in WEIGHT_KINDS)), [])

    def _matching(self, module: Module, patterns: tuple[str, ...]) -> list[str]:
        names = {posixpath.basename(file) for file in self.source.files}
        wanted = (name for name in names if any(fnmatchcase(name, form) for form in patterns))
        return sorted(self.source.files.intersection(map(module.file, wanted)))

    def _is_supported_dense(self, dense: Module) -> bool:
        config = self.config(dense)
        ends = {config.get("module_input_name"), config.get("module_output_name")}
        return (
            dense.file(WEIGHTS) in self.source.files
            and self.activation(dense) in ACTIVATIONS
            and ends <= {None, "sentence_embedding"}
            and not config.get("use_residual")
        )

    def _module(self, entry: dict[str, str]) -> Module:
        if not entry["type"].startswith("sentence_transformers."):
            raise InputError(
                f"the encoder {self.source.name} needs code of its own ({entry['type']!r}), "
                "which ilk never runs; choose another"
            )
        return Module(entry["type"].rpartition(".")[2], entry["path"])
