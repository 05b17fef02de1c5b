"""A client with only pyzmq and msgpack, to port to any language: mark the log, then follow the stream."""

import sys

import msgpack
import zmq

endpoint = sys.argv[1] if len(sys.argv) > 1 else "tcp://127.0.0.1:5870"
context = zmq.Context()
context.linger, context.rcvtimeo = 0, 5000  # without these, a server that is not there means waiting for ever

control = context.socket(zmq.REQ)
control.connect(endpoint)


def request(**message):
    control.send(msgpack.packb(message))
    reply = msgpack.unpackb(control.recv())
    if not reply["ok"]:
        raise SystemExit(reply["error"])
    return reply


try:
    description = request(op="describe")
    print("protocol", description["version"], "with", len(description["scene"]["bodies"]), "bodies")
    print("marked tick", request(op="mark", label="hello from plain pyzmq")["tick"])

    stream = context.socket(zmq.SUB)
    stream.subscribe(b"")
    stream.connect(description["stream"])
    for _ in range(10):
        state = msgpack.unpackb(stream.recv())
        print("tick", state["tick"], {name: tool["force"] for name, tool in state["tools"].items()})
except zmq.Again:
    raise SystemExit(f"nothing answers at {endpoint}") from None
finally:
    context.destroy()
