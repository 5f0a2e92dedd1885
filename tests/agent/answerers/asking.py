from agent.answerers.chat import ChatAnswerer
from agent.answerers.exchange import Message, ModelOptions, Request


def request(url=None, *, id="r1", prompt="Fuse it.", model="some-model", **options):
    messages = (Message(role="system", content="Be exact."), Message(role="user", content=prompt))
    options = ModelOptions(model=model, base_url=url, **options)
    return Request(id=id, messages=messages, options=options)


def answerer(**settings):
    return ChatAnswerer(**{"first_wait_s": 0.001, "attempts": 3, **settings})


def ask(server, **options):
    return answerer().answer(request(server.url, **options))
