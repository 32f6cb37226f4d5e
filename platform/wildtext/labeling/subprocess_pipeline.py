"""A pipeline in a child process, so that a file that crashes a decoder costs only its own row."""

import multiprocessing
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

from wildtext.config.pipeline import PipelineConfig
from wildtext.errors import WildtextError
from wildtext.labeling.rows import TASK_DURATION_S, TaskReport, label_files, make_crash_rows
from wildtext.pipeline.pipeline import Pipeline
from wildtext.sources.reader import Content
from wildtext.store.resume import PendingFile
from wildtext.store.writer import RowBatch

# Other start methods import every module again, which would dominate a small job.
_CONTEXT = (
    multiprocessing.get_context("fork")
    if sys.platform == "linux"
    else multiprocessing.get_context("spawn")
)


class SubprocessPipeline:
    """Forks on Linux, so use it only in a process that wildtext owns."""

    def __init__(self, config: PipelineConfig) -> None:
        """Load the models in the child. Raises WildtextError if they are invalid."""
        self._config = config
        self._start_child()

    def label_file(self, file: PendingFile, content: Content) -> tuple[RowBatch, TaskReport]:
        """Label the file's pages for a bounded time. A crash gives an error row for one page."""
        for duration_s in (TASK_DURATION_S, 0):  # after a crash, the first page is tried alone
            try:
                self._connection.send(([file], [content], duration_s))
                return self._connection.recv()
            except EOFError, ConnectionError:
                self.close()
                self._start_child()
        return make_crash_rows(file)

    def close(self) -> None:
        self._connection.close()
        self._child.kill()
        self._child.join()

    def _start_child(self) -> None:
        self._connection, child_connection = multiprocessing.Pipe()
        arguments = self._config, child_connection, self._connection
        self._child = _CONTEXT.Process(target=_serve_requests, args=arguments)
        self._child.start()
        child_connection.close()
        if error := self._connection.recv():
            raise error


def _serve_requests(
    config: PipelineConfig, connection: Connection, parent_connection: Connection
) -> None:
    parent_connection.close()  # so that the parent's exit closes the pipe and ends this process
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        pipeline = Pipeline.from_config(config)
    except WildtextError as error:
        connection.send(error)
        return
    with suppress(EOFError, ConnectionError):
        connection.send(None)
        while True:
            connection.send(label_files(pipeline, *connection.recv()))
