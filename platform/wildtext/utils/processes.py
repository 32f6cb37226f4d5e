"""Process-wide state, and running code that changes it outside the caller's process."""

import logging
import logging.handlers
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any

from wildtext.errors import WildtextError

_EXIT_TIMEOUT_S = 30
_STDERR_TAIL_BYTES = 2000
_CHILD_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    f"from {__name__} import _run_child; _run_child(int(sys.argv[1]))"
)


@contextmanager
def override_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables, and restore them when the block ends."""
    previous = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(previous)


def iter_in_subprocess[T](generate: Callable[[], Generator[T]]) -> Generator[T]:
    """Run a generator in a new interpreter, and yield its values or raise its exception here.

    Unlike `multiprocessing`, this neither forks the caller nor imports its main module again.
    The child's output is discarded, and its `wildtext` log records go to this process's loggers.
    It gets KeyboardInterrupt when this generator is closed or this process dies.

    Args:
        generate: A picklable generator function, defined outside the main module.
    """
    parent_socket, child_socket = socket.socketpair()
    with parent_socket, tempfile.TemporaryFile() as stderr:
        with child_socket:
            child = subprocess.Popen(
                [sys.executable, "-c", _CHILD_PROGRAM, str(child_socket.fileno()), *sys.path],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=stderr,
                pass_fds=[child_socket.fileno()],
                process_group=0,  # Ctrl-C reaches it once, through this process
            )
        try:
            parent_socket.sendall(pickle.dumps(generate))
            with parent_socket.makefile("rb") as messages:
                while not isinstance(message := pickle.load(messages), BaseException):
                    if not isinstance(message, logging.LogRecord):
                        yield message
                    elif (logger := logging.getLogger(message.name)).isEnabledFor(message.levelno):
                        logger.handle(message)
        except EOFError, ConnectionError, pickle.UnpicklingError:
            status = child.wait()
            stderr.seek(0)
            output = stderr.read()[-_STDERR_TAIL_BYTES:].decode(errors="replace")
            message = WildtextError(f"the job's process ended with status {status}\n{output}")
        finally:
            parent_socket.close()
            with suppress(subprocess.TimeoutExpired):
                child.wait(_EXIT_TIMEOUT_S)
            child.kill()
            child.wait()
    if not isinstance(message, StopIteration):
        raise message


class _MessageSender(logging.handlers.QueueHandler):
    """Sends log records and other values to the parent, from any thread."""

    def __init__(self, connection: socket.socket) -> None:
        logging.Handler.__init__(self)
        self._connection = connection

    def enqueue(self, record: Any) -> None:
        assert self.lock
        with self.lock, suppress(ConnectionError):  # the interrupt follows
            self._connection.sendall(pickle.dumps(record))


def _run_child(descriptor: int) -> None:
    connection = socket.socket(fileno=descriptor)
    connection.set_inheritable(False)
    os.register_at_fork(after_in_child=lambda: os.close(connection.detach()))
    generate = pickle.load(connection.makefile("rb"))
    is_finished = threading.Event()

    def interrupt_on_disconnect() -> None:
        with suppress(ConnectionError):
            connection.recv(1)
        if not is_finished.is_set():
            os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # the parent may ignore it
    threading.Thread(target=interrupt_on_disconnect, daemon=True).start()
    logger = logging.getLogger("wildtext")
    logger.setLevel(logging.INFO)
    logger.addHandler(sender := _MessageSender(connection))
    outcome: Any = StopIteration()
    try:
        with closing(generate()) as values:
            for value in values:
                sender.enqueue(value)
    except Exception as error:
        outcome = _make_picklable(error)
    is_finished.set()
    sender.enqueue(outcome)


def _make_picklable(error: Exception) -> Exception:
    child_traceback = "".join(traceback.format_exception(error))
    try:
        copy = pickle.loads(pickle.dumps(error))
    except Exception:  # an exception class whose constructor does not accept its own `args`
        return RuntimeError(child_traceback)
    if not isinstance(error, WildtextError):
        copy.add_note(child_traceback)
    return copy
