"""A model server on loopback: Ollama's routes, the OpenAI-compatible one and a Decisions API."""

import json

from support.receiver import Receiver, Reply


def ollama(text="Paris", sent=20, made=5, **more):
    body = {"response": text, "message": {"role": "assistant", "content": text}, "done": True}
    counts = {"done_reason": "stop", "prompt_eval_count": sent, "eval_count": made}
    return Reply(body=body | counts | more)


def openai(text="Paris", finish="stop", **usage):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}}
    return Reply(
        body={
            "id": "gen-1",
            "choices": [choice | {"finish_reason": finish}],
            "usage": {"prompt_tokens": 20, "completion_tokens": 5} | usage,
        }
    )


def choice(option, confidence=0.9):
    return {"type": "choice", "choice": option, "confidence": confidence}


def decision(**answers):
    usage = {"input_tokens": 300, "output_tokens": 20, "cost": 0.0001}
    return Reply(body={"id": "dec-1", "model": "jev-9", "answers": answers, "usage": usage})


class ModelServer(Receiver):
    """`seen` and `script` are for POSTs. A GET is answered from `lists`, or with 404."""

    def __init__(self, default, *names):
        super().__init__()
        self.default = default
        self.lists = {}
        self.beside_lists = {}
        self.unlisted_status = 404
        if names:
            self.lists["/api/tags"] = [{"name": name, "model": name} for name in names]

    def _answer(self, request):
        if request.command != "GET":
            return super()._answer(request)
        listed = self.lists.get(request.path)
        data = (
            b"no" if listed is None else json.dumps({"models": listed} | self.beside_lists).encode()
        )
        request.send_response(self.unlisted_status if listed is None else 200)
        request.send_header("content-length", str(len(data)))
        request.end_headers()
        request.wfile.write(data)
        return None
