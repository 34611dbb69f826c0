"""Meta's Muse, which copies OpenAI's Responses API without its domain filter."""

from copy import replace

from gateway.providers import openai
from gateway.providers.translate.locales import country_code
from gateway.providers.translate.search import Supports

PROVIDER = replace(
    openai.PROVIDER,
    name="muse",
    base_url="https://api.meta.ai",
    key_env="MODEL_API_KEY",
    # Not a `-contributor` variant: Meta may train on queries sent to those.
    default_model="muse-spark-1.3",
    supports={"search": Supports(max_count=100, country=country_code)},
)
