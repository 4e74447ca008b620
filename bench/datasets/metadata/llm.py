"""Extraction by a language model behind any OpenAI-compatible endpoint."""

import json
import re
from dataclasses import dataclass, field
from functools import lru_cache

import openai
from openai.types.chat import ChatCompletionMessageParam

from candidscan.bench.datasets.metadata.fields import (
    CHOICES,
    FIELDS,
    PHASE,
    RACE,
    RANGES,
    Statement,
    UnusableReplyError,
    checked_value,
)
from candidscan.data.tables.table import column_name

LONGEST_REPLY_TOKENS = 400
TIMEOUT_SECONDS = 300
INSTRUCTION = (
    'Reply in JSON. For each field that the report states, give [value, "its exact words"]. '
    f"Fields: age (years), sex (M, F), race ({', '.join(CHOICES[RACE])}), "
    f"contrast_phase ({', '.join(CHOICES[PHASE])}), slice_thickness_mm."
)
EXAMPLES = {
    "63 y/o Asian lady. Arterial phase CT, 2 mm cuts.": {
        "age": [63, "63 y/o"],
        "sex": ["F", "lady"],
        "race": ["Asian", "Asian"],
        "contrast_phase": ["arterial", "Arterial phase"],
        "slice_thickness_mm": [2, "2 mm cuts"],
    },
    "A 17 year old male with fever.": {"age": [17, "17 year old"], "sex": ["M", "male"]},
    "Knee pain for 3 years.": {},
}


@dataclass(frozen=True)
class LanguageModel:
    url: str
    model: str
    key: str = field(default="", repr=False)

    def __call__(self, report: str) -> dict[str, Statement]:
        messages: list[ChatCompletionMessageParam] = [{"role": "system", "content": INSTRUCTION}]
        for example, answer in EXAMPLES.items():
            messages.append({"role": "user", "content": example})
            messages.append({"role": "assistant", "content": json.dumps(answer)})
        try:
            reply = _client(self).chat.completions.create(
                model=self.model,
                messages=[*messages, {"role": "user", "content": report}],
                temperature=0,
                max_tokens=LONGEST_REPLY_TOKENS,
            )
            text, ending = reply.choices[0].message.content or "", reply.choices[0].finish_reason
        except (openai.OpenAIError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise OSError(f"{self.url} gave no answer for {self.model}: {error}") from error
        said = re.sub(r"(?s)^.*</think>|```(json)?", "", text).strip()
        # A model that talks on after a whole answer may be stopped without loss.
        if ending in ("length", "content_filter") and not said.startswith("{"):
            raise UnusableReplyError("the model's reply was cut off")
        return supported_statements(said, report)


@lru_cache(maxsize=1)
def _client(model: LanguageModel) -> openai.OpenAI:
    # Always a key of our own, or the library would send OPENAI_API_KEY to whatever host is named.
    return openai.OpenAI(base_url=model.url, api_key=model.key or "none", timeout=TIMEOUT_SECONDS)


def supported_statements(reply: str, report: str) -> dict[str, Statement]:
    """Return the values in a reply that the field can take and whose words stand in the report.

    A small model often rewords what it quotes, so for a number the number itself is enough. Raises
    UnusableReplyError for a reply without a whole JSON object.
    """
    try:
        claims = json.JSONDecoder().raw_decode(reply, reply.index("{"))[0]
    except ValueError as error:
        cause = "was cut off or is not JSON" if reply else "is empty"
        raise UnusableReplyError(f"the model's reply {cause}") from error
    claims = {column_name(name): claim for name, claim in claims.items()}
    statements = {}
    for name in FIELDS:
        match claims.get(name):
            case [claimed, str(quoted)] if value := checked_value(name, claimed):
                if words := _find(quoted, report) or (name in RANGES and _find(value, report)):
                    statements[name] = Statement(value, words)
    return statements


def _find(words: str, report: str) -> str | None:
    """Return the words as the report spells them, or None.

    Part of another word does not count: "male" is not in "female".
    """
    pattern = r"\s+".join(map(re.escape, words.split()))
    end = r"(?![\d.,]?\d)\S*" if words[-1:].isdigit() else r"(?!\w)"
    found = re.search(rf"(?<![\w.]){pattern}{end}", report, re.I)
    return found[0] if found else None
