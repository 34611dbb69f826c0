import sys
from argparse import Namespace

import orjson

from gateway.answers.question import Question
from gateway.api.protocols.answer import render
from gateway.cli import options, printable, serving
from gateway.cli.request import own_request
from gateway.core.endpoints import SEARCH
from gateway.query import Query


def run(arguments: Namespace) -> int:
    gateway = serving.build(options.loader(arguments))
    policy = options.policy(arguments, gateway.config.snapshot.policies)
    question = Question(Query(SEARCH, arguments.question))

    async def show(text: str) -> None:
        if not arguments.json:
            print("\n".join(map(printable, text.split("\n"))), end="", flush=True)

    async def once() -> None:
        async with gateway.running(audit=False, serving=False):
            with own_request(gateway, policy) as request:
                evidence = await gateway.answerer.gather(request, question, _note)
                for problem in evidence.failed:
                    _note(f"Note: {problem}")
                answer = await gateway.answerer.write(request, evidence, show)
        if arguments.json:
            reply = render(answer, evidence, request)
            print(orjson.dumps(reply, option=orjson.OPT_INDENT_2).decode())
        else:
            lines = [printable(f"[{each.n}] {each.title}  {each.link}") for each in answer.sources]
            print("", "", *lines or ["This answer cites no source."], sep="\n")

    serving.run(once())
    return 0


def _note(text: str) -> None:
    print(printable(text), file=sys.stderr)
