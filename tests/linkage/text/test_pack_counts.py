import random

from battleship.linkage.text import units

PIECES = [*"26 -x×,.a", "330", "ml", "g", "oz", "pack", "pk", "pcs", "piece", "ct", "count", " of "]


def test_the_hint_is_found_in_every_text_with_a_pack_count():
    generator = random.Random(0)
    texts = ("".join(generator.choices(PIECES, k=5)) for _ in range(50_000))
    with_counts = [*filter(units._PACK_COUNT.search, texts), "330ml x 6", "330ml ×6", "6 x 33cl"]
    assert len(with_counts) > 500
    assert [text for text in with_counts if not units._PACK_HINT.search(text)] == []
