"""An encoder configuration, a tokenizer and texts that need no download."""

from typing import Any

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast, RobertaConfig

from ..datatypes import LabeledTexts

# With RobertaConfig's other defaults, the shape of roberta-base.
ROBERTA_BASE = RobertaConfig(vocab_size=50_265, max_position_embeddings=514, type_vocab_size=1)

_WORDS = [f"w{number}" for number in range(1000)]
_BRANDS = ["sony", "canon", "bosch", "philips", "dell", "nikon", "braun", "sharp"]
_PRODUCT_TYPES = ["camera", "kettle", "monitor", "printer", "speaker", "toaster", "router", "drill"]
_FILLER_WORDS = ["new", "boxed", "sale", "original", "genuine", "with warranty", "free shipping"]


def create_word_tokenizer() -> Any:
    """One token for each word of `generate_random_pairs`, with RoBERTa's special tokens."""
    vocabulary = {
        word: index for index, word in enumerate(["<s>", "<pad>", "</s>", "<unk>", *_WORDS])
    }
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", model_max_length=512
    )


def generate_random_pairs(count: int, seed: int = 0) -> LabeledTexts:
    """For timing. Records are about 35 tokens long, and a few are twice that."""
    rng = np.random.default_rng(seed)
    lengths = rng.lognormal(np.log(35), 0.4, (count, 2)).astype(int)
    pairs = [(" ".join(rng.choice(_WORDS, a)), " ".join(rng.choice(_WORDS, b))) for a, b in lengths]
    return LabeledTexts(pairs, rng.random(count) < 0.5)


def generate_offer_pairs(count: int, seed: int = 0) -> LabeledTexts:
    """For learning. Two offers match if their brands and product types are equal."""
    rng = np.random.default_rng(seed)

    def format_offer(brand: str, product_type: str) -> str:
        words = rng.permutation([brand, product_type, rng.choice(_FILLER_WORDS)])
        return f"COL title VAL {' '.join(words)}"

    def generate_pair(is_match: bool) -> tuple[str, str]:
        (brand, other_brand), (product_type, other_product_type) = (
            rng.choice(names, 2, replace=False) for names in (_BRANDS, _PRODUCT_TYPES)
        )
        hard_negative = (
            (other_brand, product_type) if rng.random() < 0.5 else (brand, other_product_type)
        )
        return format_offer(brand, product_type), format_offer(
            *((brand, product_type) if is_match else hard_negative)
        )

    is_match = rng.random(count) < 0.5
    return LabeledTexts([generate_pair(label) for label in is_match], is_match)
