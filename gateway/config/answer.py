"""From `[answer]` to the model's endpoint and key, and its prompts."""

from msgspec import Struct

from gateway.config.files import Unreadable
from gateway.config.keys import Config, Key, read_key
from gateway.config.schema import AnswerTable
from gateway.config.upstreams import checked_url
from gateway.core.money import from_dollars
from gateway.core.values import Confidential

MAX_PROMPT_BYTES = 64 * 1024


class Model(Confidential, Struct, frozen=True):
    base_url: str
    name: str
    key: Key | None
    planner_prompt: str | None
    answer_prompt: str | None
    prices: tuple[int, int]
    """Of a million tokens in, and out."""

    def cost(self, tokens_in: int, tokens_out: int) -> int:
        return (tokens_in * self.prices[0] + tokens_out * self.prices[1]) // 10**6


def load_model(config: Config) -> Model | None:
    table = config.value.answer
    sources = {"api_key_env": table.api_key_env, "api_key_file": table.api_key_file}
    if not (table.base_url and table.model):
        needs_model = (*sources, "base_url", "model", "planner_prompt_file", "answer_prompt_file")
        if table.model_fields_set.intersection(needs_model):
            config.fault("answer", "needs both base_url and model, to use a model")
        return None
    return Model(
        checked_url(config, "answer.base_url", table.base_url),
        table.model,
        read_key(config, "answer", sources) if any(sources.values()) else None,
        _prompt(config, table, "planner_prompt_file"),
        _prompt(config, table, "answer_prompt_file"),
        (from_dollars(table.cost_per_million_in), from_dollars(table.cost_per_million_out)),
    )


def _prompt(config: Config, table: AnswerTable, key: str) -> str | None:
    if (name := getattr(table, key)) is None:
        return None
    try:
        if text := config.files.text(config.beside(name), MAX_PROMPT_BYTES).strip():
            return text
        raise Unreadable("is blank")
    except Unreadable as error:
        config.fault(f"answer.{key}", f"the file that it names {error}")
        return None
