"""Load the `[answer]` and `[history]` sections, and the parts of `[server]` that need checking."""

import re
import ssl

from gateway.config.keys import Config, read_digest, read_key
from gateway.config.schema import ServerTable, any_public
from gateway.config.snapshot import Model, Storage
from gateway.config.upstreams import checked_url, require_extra
from gateway.core.money import from_dollars
from gateway.core.redis_client import check_url

MAX_PROMPT_BYTES = 64 * 1024


def load_model(config: Config) -> Model | None:
    table = config.value.answer
    sources = table.pick("api_key_env", "api_key_file")
    if not (table.base_url and table.model):
        needs_model = (*sources, "base_url", "model", "planner_prompt_file", "answer_prompt_file")
        if table.model_fields_set.intersection(needs_model):
            config.fault("answer", "needs both base_url and model, to use a model")
        return None
    return Model(
        checked_url(config, "answer.base_url", table.base_url),
        table.model,
        read_key(config, "answer", sources) if any(sources.values()) else None,
        _prompt(config, "answer.planner_prompt_file", table.planner_prompt_file),
        _prompt(config, "answer.answer_prompt_file", table.answer_prompt_file),
        (from_dollars(table.cost_per_million_in), from_dollars(table.cost_per_million_out)),
    )


def _prompt(config: Config, key: str, name: str | None) -> str | None:
    if name is None or (text := config.read_file(key, name, MAX_PROMPT_BYTES)) is None:
        return None
    if not text.strip():
        config.fault(key, "the file that it names is blank")
    return text.strip()


def load_history(config: Config, state_dir: str) -> Storage | None:
    table = config.value.history
    if not table.enabled:
        return None
    sources, url = table.pick("url", "url_env"), None
    if any(sources.values()) and (key := read_key(config, "history", sources)):
        place, url = "history.url" if table.url else "history.url_env", key.value
        require_extra(config, place, "postgres", "psycopg")
        if (table.url or config.files.with_secrets) and not re.match("postgres(ql)?://", url):
            config.fault(place, "must give a URL like postgresql://user:password@host/database")
    return Storage(config.resolve(state_dir), url, table.keep_days, int(table.max_megabytes * 1e6))


def check_redis(config: Config, url: str) -> None:
    require_extra(config, "server.redis_url", "redis")
    if not config.has_fault("server.redis_url"):
        try:
            check_url(url)
        except ValueError, TypeError:
            config.fault("server.redis_url", "must be like redis://host:6379/0")


def load_admin_digest(config: Config, running: ServerTable) -> bytes | None:
    sources = running.pick("admin_key_env", "admin_key_file", "admin_key_sha256")
    if any(sources.values()):
        return read_digest(config, "server", sources)
    if any_public(running.admin_listen, config.value.server.admin_listen):
        problem = f"is open beyond this machine, so it needs a key; set {' or '.join(sources)}"
        config.fault("server.admin_listen", problem)
    return None


def load_tls(config: Config, running: ServerTable) -> ssl.SSLContext | None:
    if not (running.tls_listen or config.value.server.tls_listen):
        return None
    paths = []
    for key, name in running.pick("tls_cert_file", "tls_key_file").items():
        place = f"server.{key}"
        if name is None:
            config.fault(place, "is needed for tls_listen; `serpgate cert` writes one")
        elif config.files.with_secrets and config.read_file(place, name, secret=True) is not None:
            paths.append(config.resolve(name))
    if len(paths) < 2:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        # With no password given, OpenSSL would prompt for one.
        context.load_cert_chain(paths[0], paths[1], password="")
    except OSError:
        problem = "must be a PEM certificate whose unencrypted key is in tls_key_file"
        config.fault("server.tls_cert_file", problem)
    return context
