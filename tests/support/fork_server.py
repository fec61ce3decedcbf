"""Starts `counterfoil` by forking a process that has already imported it.

Imports take most of a command's time, and the tests run hundreds of commands. A forked command is
still a process of its own. It has its own environment, folder, streams and signals, it runs the
installed script, and at its exit it joins its threads and runs its `atexit` functions.

`multiprocessing` has a fork server too, but its children skip `atexit`, and a Toolbox behaves
differently inside one of them.
"""

import atexit
import functools
import gc
import importlib.util
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from pydantic import BaseModel

NUMBER = struct.Struct("i")


class ForkedProcess:
    """The part of `subprocess.Popen` that the tests use."""

    def __init__(self, args, *, cwd, env, text=False, stdin=None, stdout=None, stderr=None):
        self.args = args
        self.returncode = None
        self._text = text
        self._link, far_end = socket.socketpair()
        with far_end, ExitStack() as handed_over:
            self.stdin, reads = self._stream(stdin, 0, handed_over)
            self.stdout, writes = self._stream(stdout, 1, handed_over)
            if stderr == subprocess.STDOUT:
                stderr = writes
            self.stderr, complains = self._stream(stderr, 2, handed_over)
            socket.send_fds(_server(), [b"+"], [far_end.fileno(), reads, writes, complains])
        self._link.sendall(json.dumps([args, str(cwd), env]).encode() + b"\n")
        self.pid = self._receive()

    def _stream(self, wanted, number, handed_over):
        """Returns our end of a standard stream, if it is a pipe, and the command's descriptor."""
        if wanted is None:
            return None, number
        if wanted == subprocess.DEVNULL:
            return None, handed_over.enter_context(open(os.devnull, "r+b")).fileno()
        if wanted != subprocess.PIPE:
            return None, wanted if isinstance(wanted, int) else wanted.fileno()
        reader, writer = os.pipe()
        ours, theirs, mode = (writer, reader, "w") if number == 0 else (reader, writer, "r")
        handed_over.callback(os.close, theirs)
        return open(ours, mode if self._text else f"{mode}b"), theirs

    def _receive(self):
        data = self._link.recv(NUMBER.size, socket.MSG_WAITALL)
        assert data, "The fork server has ended. Its error is in the captured output."
        return NUMBER.unpack(data)[0]

    def wait(self, timeout=None):
        if self.returncode is None:
            ended = select.poll()
            ended.register(self._link, select.POLLIN)
            if not ended.poll(None if timeout is None else timeout * 1000):
                raise subprocess.TimeoutExpired(self.args, timeout)
            self.returncode = self._receive()
        return self.returncode

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def communicate(self, input=None, timeout=None):
        threads = ThreadPoolExecutor()
        reads = [pipe and threads.submit(pipe.read) for pipe in (self.stdout, self.stderr)]
        threads.shutdown(wait=False)
        if self.stdin:
            with suppress(BrokenPipeError), self.stdin:
                if input:
                    self.stdin.write(input)
        self.wait(timeout)
        return tuple(read and read.result(timeout) for read in reads)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pipe in filter(None, (self.stdin, self.stdout, self.stderr)):
            with suppress(BrokenPipeError):
                pipe.close()
        self.wait()
        self._link.close()


@functools.cache
def _server():
    """Starts the server, and returns the socket on which it takes requests until we exit."""
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", __file__], stdin=theirs, stdout=subprocess.PIPE, cwd="/"
        )
    process.stdout.close()
    atexit.register(ours.close)
    atexit.register(process.wait)
    atexit.register(ours.shutdown, socket.SHUT_WR)
    return ours


def _import_everything(package):
    # The agent frameworks would double the memory that each fork has to map.
    skipped = (".__main__", ".bench", ".langgraph", ".openai_agents", ".pydantic_ai")
    if not importlib.util.find_spec("mcp"):  # `make test-oldest` does not install MCP.
        skipped += (".mcp", ".upstreams")
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if not module.name.endswith(skipped):
            imported = importlib.import_module(module.name)
            if module.ispkg:
                _import_everything(imported)


def _build_validators(model):
    """Pydantic would otherwise build each of ours in every command that uses it."""
    for derived in model.__subclasses__():
        if derived.__module__.startswith("counterfoil."):
            derived.model_rebuild()
        _build_validators(derived)


def _next_command():
    """Serves requests. It returns only in a new process, with the arguments that it is to run."""
    with socket.socket(fileno=os.dup(0)) as requests:
        while descriptors := socket.recv_fds(requests, 1, 4)[1]:
            if os.fork() == 0:
                return _become_command(*descriptors)
            for descriptor in descriptors:
                os.close(descriptor)
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
    os._exit(0)


def _become_command(link, *streams):
    """Forks once more, so that the command has a parent that reports its id and its exit status."""
    with open(link, "rb", closefd=False) as request:
        arguments, folder, environment = json.loads(request.readline())
    if pid := os.fork():
        try:
            for descriptor in (0, *streams):
                os.close(descriptor)
            os.write(link, NUMBER.pack(pid))
            os.write(link, NUMBER.pack(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
        finally:
            os._exit(0)
    os.close(link)
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    return arguments


def _exit_at_once(status):
    """To take the modules apart, as Python does last, a fork would first have to copy them all."""
    if status:  # It is empty if the command crashed.
        with suppress(OSError, ValueError):  # Python reports these itself, and exits with 120.
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status[0])


if __name__ == "__main__":
    atexit.register(_exit_at_once, status := [])  # What is registered first runs last.
    gc.disable()
    for folder in ("ledger", "projections", "producers", "workers", "ops"):
        _import_everything(importlib.import_module(f"counterfoil.{folder}"))
    _build_validators(BaseModel)
    cli = importlib.import_module("counterfoil.ops.cli.app")
    for name in cli.COMMANDS:  # This fills the caches of Typer, and imports the rest of it.
        cli.load(name)
    gc.freeze()  # Otherwise each collection in a command would copy all the memory that it shares.
    gc.enable()
    sys.argv = _next_command()
    sys.path.insert(0, os.path.dirname(os.path.abspath(sys.argv[0])))  # As `python SCRIPT` does.
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
        status.append(0)
    except SystemExit as stop:
        if isinstance(stop.code, int | None):
            status.append(stop.code or 0)
        raise
