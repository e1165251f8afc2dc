"""`proxy.py SOCKET DESCRIPTORS WORDS...` has a warm parent run `python WORDS` in its place, and ends as that ends."""

import marshal
import os
import signal
import socket
import sys

address, descriptors, *words = sys.argv[1:]
numbers = [int(number) for number in descriptors.split(",")]
with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(address)
    socket.send_fds(connection, [b"."], numbers)
    connection.sendall(marshal.dumps((words, numbers, os.getcwd(), dict(os.environ))))
    answer = connection.recv(16)
if not answer:
    sys.exit("the warm parent has ended")
status = int(answer)
if status < 0:
    if -status != signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
    signal.raise_signal(-status)
os._exit(status)
