"""Messages between processes of one run, over a private pair of sockets."""

import pickle
import select
import socket
from collections.abc import Sequence
from typing import Any

_HEADER = 8
_MOST_DESCRIPTORS = 4


class Wire:
    def __init__(self, endpoint: socket.socket) -> None:
        self.socket = endpoint
        self.descriptors: list[int] = []  # those that came with the last message

    def send(self, message: object, descriptors: Sequence[int] = ()) -> None:
        body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        data = len(body).to_bytes(_HEADER) + body
        sent = socket.send_fds(self.socket, [data], descriptors) if descriptors else 0
        if sent < len(data):
            self.socket.sendall(data[sent:])

    def ready(self, seconds: float) -> bool:
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        return bool(poller.poll(max(seconds, 0) * 1000))

    def receive(self) -> Any:
        """Raises `EOFError` once the other process is gone."""
        try:
            start, self.descriptors, _, _ = socket.recv_fds(self.socket, _HEADER, _MOST_DESCRIPTORS)
            return pickle.loads(self._read(int.from_bytes(start + self._read(_HEADER - len(start)))))
        except OSError as error:
            raise EOFError from error

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (piece := self.socket.recv(size - len(data))):
                raise EOFError
            data += piece
        return bytes(data)
