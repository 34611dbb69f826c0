"""The `serpgate` command: its arguments, and how a failure is shown.

Each subcommand is a function of the same name, which may return an exit status. Its module is
imported only when it is run, to keep start-up quick.
"""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from gateway import __version__
from gateway.cli.output import printable
from gateway.core.endpoints import ENDPOINTS, HOSTS
from gateway.core.errors import ConfigError, GatewayError
from gateway.server.process import open_standard_streams

_COMMANDS_BY_MODULE = {
    "check": ("check", "lists"),
    "demo": ("demo",),
    "explain": ("explain",),
    "history": ("history", "usage", "replay"),
    "mcp": ("mcp",),
    "requests": ("search", "read", "ask"),
    "serve": ("serve",),
    "setup": ("init", "key", "cert"),
}


class UsageError(Exception):
    """The command cannot do what was asked. The message says what to do instead."""


def main(argv: Sequence[str] | None = None) -> int:
    open_standard_streams()
    arguments = _parser().parse_args(argv)
    name = arguments.command
    module = next(module for module, names in _COMMANDS_BY_MODULE.items() if name in names)
    try:
        return getattr(import_module(f"{__name__}.{module}"), name)(arguments) or 0
    except (ConfigError, UsageError) as error:
        print(error, file=sys.stderr)
    except GatewayError as error:
        print(f"{error.status} {error.code}: {printable(error.message)}", file=sys.stderr)
    except BrokenPipeError:
        pass
    except OSError as error:
        print(f"{error.filename or 'serpgate'}: {error.strerror}", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="serpgate", description="A drop-in search proxy that enforces search policy."
    )
    parser.add_argument("--version", action="version", version=f"serpgate {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *shared: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        if "config" in shared:
            default = "default: $SERPGATE_CONFIG, then config/gateway.toml"
            sub.add_argument("--config", metavar="FILE", help=default)
        if "listen" in shared:
            sub.add_argument("--listen", metavar="HOST:PORT", help="the address to serve on")
        if "policy" in shared:
            sub.add_argument("--policy", metavar="NAME", help="default: default_policy")
            sub.add_argument("--json", action="store_true", help="print JSON")
        if "period" in shared:
            when = "a day, a time such as 2027-01-31T09:00Z, or an age such as 7d"
            sub.add_argument("--since", metavar="TIME", help=when)
            sub.add_argument("--until", metavar="TIME", help="the same; a day is included")
            sub.add_argument("--json", action="store_true", help="print JSON")
        return sub

    command("demo", "try it on made-up results, with no key or network", "listen")
    init = command("init", "write a starter config/ and policies/")
    init.add_argument("folder", nargs="?", default=".", metavar="DIR")
    check = command("check", "load every file and list every fault", "config", "listen")
    check.add_argument("--no-secrets", action="store_true", help="read no key, as in CI")
    lists = command("lists", "show the lists that come from URLs", "config")
    lists.add_argument("--update", action="store_true", help="fetch them now")
    lists.add_argument("--accept", action="store_true", help="fetch them, and take a large change")
    command("serve", "run the gateway", "config", "listen")

    search = command("search", "run one search; show what went and why", "config", "policy")
    search.add_argument("query", type=_text, metavar="QUERY")
    with_query = [name for name, endpoint in ENDPOINTS.items() if "q" in endpoint.needs]
    search.add_argument("--endpoint", choices=with_query, default="search")

    read = command("read", "read one page, as an agent would get it", "config", "policy")
    read.add_argument("url", type=_text, metavar="URL")
    read.add_argument("--query", type=_text, help="show only the passages that answer this")
    read.add_argument("--whole", action="store_true", help="show all of it, with menus and footers")

    ask = command("ask", "answer a question, citing allowed sources", "config", "policy")
    ask.add_argument("question", type=_text, metavar="QUESTION")

    explain = command("explain", "say why a URL is allowed or refused", "config", "policy")
    explain.add_argument("urls", nargs="*", type=_text, metavar="URL")
    explain.add_argument("--query", type=_text, help="show what would be sent upstream")
    explain.add_argument("--endpoint", choices=list(ENDPOINTS), default="search")

    history = command("history", "show past requests, newest first", "config", "period")
    history.add_argument("--id", type=_text, help="one request, with all that happened to it")
    history.add_argument("--client", type=_text, metavar="NAME")
    history.add_argument("--host", type=_text, help="with its subdomains")
    outcomes = "ok, failed, filtered, reported, or an error's code"
    history.add_argument("--outcome", type=_text, metavar="WORD", help=outcomes)
    history.add_argument("--limit", type=_count, metavar="N", help="default: 50; all with --json")

    usage = command("usage", "show requests, credits and cost", "config", "period")
    usage.add_argument("--by", choices=["client", "team", "upstream", "day"], default="client")
    usage.add_argument("--csv", action="store_true", help="print CSV")

    replay = command("replay", "try a draft policy on past requests", "config", "period")
    replay.add_argument("file", metavar="FILE", help="the draft, or - for standard input")
    replaced = "the policy that it would replace; default: try it on every request"
    replay.add_argument("--policy", metavar="NAME", help=replaced)
    replay.add_argument("--client", type=_text, metavar="NAME")
    replay.add_argument("--progress", action="store_true", help="show it even without a terminal")

    key = command("key", "make a client key")
    key.add_argument("action", choices=["new"])
    key.add_argument("name", metavar="NAME")
    key.add_argument("--policy", metavar="NAME", help="the client's policy")

    cert = command("cert", "make a private CA and a certificate for vendors' host names")
    cert.add_argument("folder", metavar="DIR")
    vendors = f"any of {','.join(HOSTS)}; default: serper"
    cert.add_argument("--for", dest="vendors", default="serper", metavar="NAMES", help=vendors)

    mcp = command("mcp", "serve a running gateway's MCP tools on stdio; the key is $SERPGATE_KEY")
    mcp.add_argument("--url", default="http://127.0.0.1:8080", help="default: %(default)s")
    return parser


def _text(argument: str) -> str:
    if argument.encode(errors="ignore").decode() != argument:
        raise argparse.ArgumentTypeError("is not valid UTF-8")
    return argument


def _count(argument: str) -> int:
    if not (argument.isdecimal() and 0 < int(argument) < 10**12):
        raise argparse.ArgumentTypeError("must be a whole number of 1 or more")
    return int(argument)
