"""The model server's URL and API key: their validation, and the key's redaction."""

import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from battleship.channels import is_loopback, is_token
from battleship.clients.errors import InvalidInput

API_KEY_VARIABLE = "BATTLESHIP_LLM_API_KEY"
# A server may echo the key truncated or escaped, so any substring of this length is redacted.
_KEY_FRAGMENT_LENGTH = 12


@dataclass(frozen=True)
class LlmEndpoint:
    url: str
    api_key: str = field(repr=False)  # empty for none
    allow_plaintext: bool

    def __post_init__(self) -> None:
        # These errors do not quote the URL, which may hold a secret.
        try:
            parts = urlsplit(self.url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not (is_valid and is_token(self.url)):
            raise InvalidInput(
                "The model's URL must be an http or https URL, such as http://127.0.0.1:8080/v1."
            )
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise InvalidInput(
                "The model's URL must have no credentials, query or fragment. "
                f"Put an API key in {API_KEY_VARIABLE}."
            )
        if self.api_key and not is_token(self.api_key):
            raise InvalidInput(
                "The model's API key must be one word of printable ASCII characters."
            )
        is_private = self.uses_tls or is_loopback(parts.hostname or "")
        if self.api_key and not (is_private or self.allow_plaintext):
            raise InvalidInput(
                f"The API key would be sent to {parts.hostname} in plaintext. Use https, or on a "
                "network that you trust, allow plaintext (--allow-plaintext, allow_plaintext=True)."
            )

    @property
    def uses_tls(self) -> bool:
        return urlsplit(self.url).scheme == "https"

    def redact_key(self, text: str) -> str:
        """Replace each word of `text` that contains the API key or a fragment of it."""
        if not self.api_key:
            return text
        length = min(len(self.api_key), _KEY_FRAGMENT_LENGTH)
        fragments = {self.api_key[i : i + length] for i in range(len(self.api_key) - length + 1)}

        def redact_word(word: re.Match[str]) -> str:
            variants = word[0], word[0].replace("\\", "")
            has_key = any(fragment in variant for fragment in fragments for variant in variants)
            return "[API key]" if has_key else word[0]

        return re.sub(r"\S+", redact_word, text)
