"""Texts to padded token ids, through any version of tokenizers, or through transformers."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from memhead.encoders.identity import TextOptions
from memhead.encoders.windows import Windows
from memhead.errors import MemheadError

Ids: TypeAlias = NDArray[np.int64]


@dataclass(frozen=True)
class Tokenizer:
    encode: Callable[[list[str], bool], tuple[list[list[int]], list[list[int]]]]
    """Texts, and whether to add special tokens, to ids and masks: uncut, padded on the right."""
    spelling: Callable[[int], str | None]
    size: Callable[[], int]
    unknown_id: int | None
    """None for a tokenizer of bytes, which can spell anything."""

    @classmethod
    def from_file(cls, path: Path, special_tokens: bool = True) -> Self:
        """The file's own lengths to cut and pad to are often not its model's, and are ignored."""
        import tokenizers

        try:
            tokenizer: Any = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # Before 1.0, tokenizers raises a bare Exception.
            raise MemheadError(f"{path} is not a tokenizer ({error}). Fetch it again.") from error
        # A Unigram model does not tell its unknown token.
        unknown = [getattr(tokenizer.model, "unk_token", name) for name in ("<unk>", "[UNK]")]
        padding = tokenizer.padding
        # Version 1.0 compiles, and has no overflow or offsets. transformers needs an older one.
        if hasattr(tokenizer, "compile"):
            tokenizer.truncation = None
            tokenizer.padding = tokenizers.Padding(pad_id=padding.pad_id if padding else 0)
            tokenizer = tokenizer.compile()
        else:
            tokenizer.no_truncation()
            tokenizer.enable_padding(pad_id=padding["pad_id"] if padding else 0)

        def encode(texts: list[str], special: bool) -> tuple[Any, Any]:
            rows = tokenizer.encode_batch(texts, add_special_tokens=special and special_tokens)
            return [row.ids for row in rows], [row.attention_mask for row in rows]

        found = map(tokenizer.token_to_id, filter(None, unknown))
        unknown_id = next((it for it in found if it is not None), None)
        return cls(encode, tokenizer.id_to_token, tokenizer.get_vocab_size, unknown_id)

    @classmethod
    def from_transformers(cls, tokenizer: Any) -> Self:
        def encode(texts: list[str], special: bool) -> tuple[Any, Any]:
            how = {"padding": True, "padding_side": "right", "return_attention_mask": True}
            rows = tokenizer(texts, add_special_tokens=special, verbose=False, **how)
            return rows["input_ids"], rows["attention_mask"]

        return cls(
            encode, tokenizer.convert_ids_to_tokens, tokenizer.__len__, tokenizer.unk_token_id
        )

    def __call__(self, texts: list[str]) -> tuple[Ids, Ids]:
        """Return the ids, with at least one column, and each text's length."""
        ids, masks = self.encode(texts, True)
        lengths = np.array([sum(mask) for mask in masks], np.int64)
        return np.array([row or [0] for row in ids], np.int64), lengths

    def windows(self, options: TextOptions) -> Windows:
        """Find the tokens that surround every text: special ones, and those of the prefix."""
        prefix = options.prefix.lower() if options.lowercase else options.prefix

        def ids(text: str, special: bool = True) -> Any:
            return self.encode([text], special)[0][0]

        bare, whole = ids(f"{prefix}a", False), ids(f"{prefix}a")
        n_closing = whole[::-1].index(bare[-1]) if bare else 0
        pairs = zip(ids(prefix.rstrip()), whole, strict=False)
        shared = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
        n_opening = min(shared, options.max_tokens - n_closing - 1)
        return Windows(options.max_tokens, options.max_windows or 1, n_opening, n_closing)

    def worth(self, ids: Iterable[int]) -> Ids:
        """The letters and digits that each token spells, or -1 for the unknown token.

        A text is unreadable if its tokens sum to less than 0. So "great 👍 👍 👍" can be read, and
        "🤬!!!" cannot.
        """
        spellings = (None if it == self.unknown_id else self.spelling(it) or "" for it in ids)
        return np.array([-1 if it is None else sum(map(str.isalnum, it)) for it in spellings])
