"""Tiny random models in place of the ones that a script downloads with transformers."""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from firstbad.reducer.script import Cut, ParsedScript, TextEdit, called_name
from firstbad.reducer.values import Ask, values_of

_MARK = "architecture: "
_QUESTION = """\
import json, transformers
config = transformers.AutoConfig.from_pretrained({name})
usual = type(config)().to_dict()
settings = config.to_diff_dict()
unusual = [key for key in settings if key in usual and settings[key] != usual[key]]
print({mark!r} + json.dumps([type(config).__name__, settings, unusual], default=str))
"""
# By the names that architectures give their sizes. None is kept as it is, and only ever named.
_SIZES = {
    re.compile(r"(\w+_)?layers?|depth"): 2,
    re.compile(r"(\w+_)?heads?"): 2,
    re.compile(r"head_dim|d_kv"): 16,
    re.compile(r"(hidden|embedding)_size|n_embd|d_model|dim|\w*embed(_proj)?_dim"): 32,
    re.compile(r"\w*(intermediate_size|ffn_dim|ffn_hidden_size)|d_ff|n_inner|hidden_dim"): 32,
    re.compile(r"vocab_size"): None,
}
_NO_ARCHITECTURE = re.compile(
    r"_.*|architectures|.*label.*|task_specific_params|.*dtype|.*_version|layer_types"
)
_ABOUT_LOADING = re.compile(
    r"revision|subfolder|cache_dir|.*token|trust_remote_code|local_files_only|force_download|use_safetensors"
    r"|device_map|low_cpu_mem_usage|ignore_mismatched_sizes|.*dtype|config|pretrained_model_name_or_path"
)
# Every character is the unknown token, so texts keep different lengths.
_TOKENIZER = """\
PreTrainedTokenizerFast(
    tokenizer_object=Tokenizer(BPE({"?": 0, "$": 1}, [], unk_token="?")),
    eos_token="$",
    pad_token="$",
    model_input_names=["input_ids", "attention_mask"],
)"""
_TOKENIZER_IMPORTS = (
    "from tokenizers import Tokenizer",
    "from tokenizers.models import BPE",
    "from transformers import PreTrainedTokenizerFast",
)


def downloads(script: ParsedScript) -> list[tuple[ast.Call, str]]:
    """Each `from_pretrained`, with the name of the class that it is called on."""
    return [
        (node, script.text(node.func.value).rpartition(".")[2])
        for node in script.nodes
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)
        if node.func.attr == "from_pretrained"
    ]


def sizes_in(node: ast.AST) -> list[ast.keyword]:
    """The arguments of a model's configuration that keep it small."""
    if not (isinstance(node, ast.Call) and re.fullmatch(r"\w*Config|for_model", called_name(node))):
        return []
    return [keyword for keyword in node.keywords if any(size.fullmatch(keyword.arg or "") for size in _SIZES)]


def tiny_models(script: ParsedScript, ask: Ask) -> Iterator[Cut]:
    """For each download, a tiny stand-in; failing that, random weights at the full size."""
    for call, owner in downloads(script):
        if "Tokenizer" in owner:
            yield [script.replaced(call, _TOKENIZER), _importing(script, _TOKENIZER_IMPORTS)]
        elif name := _model_name(script, call, ask):
            said = re.search(f"{_MARK}(.*)", ask(_QUESTION.format(name=name, mark=_MARK)))
            yield from _stand_ins(script, call, owner, *json.loads(said[1])) if said else ()


def _model_name(script: ParsedScript, call: ast.Call, ask: Ask) -> str | None:
    """Return the name of the model that a call loads, as Python source."""
    named = (keyword.value for keyword in call.keywords if keyword.arg == "pretrained_model_name_or_path")
    given = next(iter([*call.args, *named]), None)
    if isinstance(given, ast.Constant):
        return repr(given.value)
    return values_of(script, [given], ask).get(given) if given else None


def _stand_ins(
    script: ParsedScript, call: ast.Call, owner: str, kind: str, settings: dict[str, Any], unusual: list[str]
) -> Iterator[Cut]:
    assert isinstance(call.func, ast.Attribute)
    given = {keyword.arg: script.text(keyword.value) for keyword in call.keywords if keyword.arg}
    dtype = given.get("torch_dtype") or given.get("dtype")
    for sized in (_tiny(settings), settings):
        chosen = {
            key: _python(value)
            for key, value in sized.items()
            if not _NO_ARCHITECTURE.fullmatch(key) and (key in unusual or value != settings[key])
        }
        chosen |= {key: value for key, value in given.items() if not _ABOUT_LOADING.fullmatch(key)}
        rows = "".join(f"    {key}={value},\n" for key, value in chosen.items())
        text = given.get("config") or f"{kind}(\n{rows})"
        if not owner.endswith("Config"):
            maker = script.text(call.func.value) + ".from_config" * owner.startswith("Auto")
            cast = f".to({dtype})" if dtype and "auto" not in dtype else ""
            text = f"{maker}({text}){cast}.eval()"  # as `from_pretrained` leaves it
        yield [script.replaced(call, text), _importing(script, [f"from transformers import {kind}"])]


def _tiny(settings: dict[str, Any]) -> dict[str, Any]:
    def tiny(key: str, value: Any) -> Any:
        if isinstance(value, dict) and key.endswith("config"):
            return _tiny(value)
        size = next((size for names, size in _SIZES.items() if names.fullmatch(key)), None)
        return min(value, size) if size and type(value) is int else value

    return {key: tiny(key, value) for key, value in settings.items() if not _NO_ARCHITECTURE.fullmatch(key)}


def _python(value: Any) -> str:
    return json.dumps(value) if isinstance(value, str) else repr(value)


def _importing(script: ParsedScript, lines: Sequence[str]) -> TextEdit:
    """Return an edit that adds these lines after the imports at the top."""
    end = 0
    for node in script.tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            end = script.data.find(b"\n", script.span(node)[1]) + 1
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            break
    return TextEdit((end, end), "".join(f"{line}\n" for line in lines if f"{line}\n" not in script.source))
