"""`proxy.py SOCKET DESCRIPTORS WORDS...` has a warm parent run `python WORDS` in its place, and ends as that ends."""

# The modules that wrap these two would take longer to import than all the rest takes to run.
import _signal as signal
import _socket as socket
import marshal
import os
import struct
import sys

address, descriptors, *words = sys.argv[1:]
numbers = [int(number) for number in descriptors.split(",")]
connection = socket.socket(socket.AF_UNIX)
connection.connect(address)
connection.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack(f"{len(numbers)}i", *numbers))])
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
