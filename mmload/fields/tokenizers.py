"""Every kind of tokenizer, as a function from a string to ids."""

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from mmload.fields.tensors import NDArray

_USUAL_PAD_TOKENS = ("[PAD]", "<pad>", "<|pad|>")


class Tokenizer(NamedTuple):
    """`encode` truncates but never pads. It is not safe on several threads at once."""

    encode: Callable[[str], Any]
    pad_value: int | None = None
    pad_side: str = "right"
    special_tokens: int = 0


def adapted(tokenizer: Any, max_length: int | None) -> Tokenizer:
    """Return the user's tokenizer in mmload's form.

    Hugging Face's are copied: they keep truncation and padding as state, which every call sets, so
    one that is shared raises "Already borrowed" or cuts texts to another caller's length.
    """
    if hasattr(tokenizer, "pad_token_id") and hasattr(tokenizer, "num_special_tokens_to_add"):
        return _from_transformers(copy.deepcopy(tokenizer), max_length)
    if hasattr(tokenizer, "enable_truncation") and hasattr(tokenizer, "no_padding"):
        return _from_tokenizers(tokenizer, max_length)
    if hasattr(tokenizer, "tokenizer") and hasattr(tokenizer, "apply_chat_template"):
        raise TypeError("tokenizer= got a processor. Pass processor.tokenizer.")
    if callable(tokenizer):
        return Tokenizer(tokenizer)
    if isinstance(tokenizer, str):
        remedy = f"Pass transformers.AutoTokenizer.from_pretrained({tokenizer!r})."
    else:
        remedy = "Pass a function from a string to ids, such as its .encode."
    raise TypeError(f"tokenizer= cannot be a {type(tokenizer).__name__}. {remedy}")


def as_ids(result: Any) -> NDArray:
    """Return what a tokenizer gave as a new `int64` vector."""
    ids = result.get("input_ids") if isinstance(result, Mapping) else getattr(result, "ids", result)
    array = np.asarray(list(ids) if isinstance(ids, bytes) else ids)
    if array.ndim == 2 and len(array) == 1:  # A batch of one, as from return_tensors="pt".
        array = array[0]
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(f"tokenizer= must return a list of whole numbers, not {result!r:.80}.")
    return array.astype(np.int64)


def _from_transformers(own: Any, max_length: int | None) -> Tokenizer:
    encode = functools.partial(
        own,
        truncation=max_length is not None,
        max_length=max_length,
        return_attention_mask=False,
        return_token_type_ids=False,
    )
    return Tokenizer(encode, own.pad_token_id, own.padding_side, own.num_special_tokens_to_add())


def _from_tokenizers(tokenizer: Any, max_length: int | None) -> Tokenizer:
    own = copy.deepcopy(tokenizer)
    padding, special_tokens = own.padding or {}, own.num_special_tokens_to_add(False)
    own.no_padding()
    if max_length is not None and max_length > special_tokens:
        own.enable_truncation(
            max_length, direction=(own.truncation or {}).get("direction", "right")
        )
    pad_ids = (padding.get("pad_id"), *map(own.token_to_id, _USUAL_PAD_TOKENS))
    pad_value = next((each for each in pad_ids if each is not None), None)
    return Tokenizer(own.encode, pad_value, padding.get("direction", "right"), special_tokens)
