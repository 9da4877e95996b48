"""Merge-then-Query: thousands of pooled Gaussians to a few tokens for the language model."""

from .decoder import QueryDecoder
from .merge import Tokens, merge_tokens

__all__ = ["QueryDecoder", "Tokens", "merge_tokens"]
