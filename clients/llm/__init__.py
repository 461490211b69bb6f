"""Labels pairs with a language model on an OpenAI-compatible server. Needs the `llm` extra."""

from battleship.clients.errors import require_extra

with require_extra("llm"):
    from battleship.clients.llm.labeler import DEFAULT_BUDGET, LlmLabeler
    from battleship.clients.llm.run import LlmReport

__all__ = ["DEFAULT_BUDGET", "LlmLabeler", "LlmReport"]
