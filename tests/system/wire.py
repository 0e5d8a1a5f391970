"""A second client, written from docs/protocol.md alone."""

import importlib.util

import numpy as np
import pytest
from harness import PATIENCE, require, run
from systems import B, T

COO = T.tocoo()
PATTERN = {"ROW_INDICES": COO.row.astype("<i4"), "COLUMN_INDICES": COO.col.astype("<i4"), "VALUES": COO.data}
SHAPE = {"rows": 3, "entries": COO.nnz, "block_size": 1, "entry_size": 1, "index_bytes": 4, "value_bytes": 8}
ONE_COLUMN = {"columns": 1, "value_bytes": 8}


def load_schema(prefix, folder):
    """The messages as Python classes."""
    run([require("protoc"), f"-I{prefix}/share/krylovd", f"--python_out={folder}", "krylovd.proto"])
    spec = importlib.util.spec_from_file_location("krylovd_pb2", folder / "krylovd_pb2.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Wire:
    def __init__(self, schema, address, secret=None, server_key=None, *, routing_id=None, connect=True, queue=1000):
        self.zmq = zmq = pytest.importorskip("zmq")
        self.schema, self.instance, self.id, self.payload = schema, 0, 0, b""
        self.socket = zmq.Context.instance().socket(zmq.DEALER)
        self.socket.linger, self.socket.rcvtimeo = 0, 1000 * PATIENCE
        self.socket.rcvhwm = queue
        if secret:
            self.socket.curve_serverkey, self.socket.curve_secretkey = server_key, secret
            self.socket.curve_publickey = zmq.curve_public(pytest.importorskip("zmq.utils.z85").encode(secret))
        if routing_id:
            self.socket.routing_id = routing_id
        self.address = address
        if connect:
            self.socket.connect(address)

    def is_turned_away(self):
        """Connects, and tells whether the handshake fails."""
        zmq = self.zmq
        with self.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED | zmq.EVENT_HANDSHAKE_SUCCEEDED) as monitor:
            self.socket.connect(self.address)
            assert monitor.poll(1000 * PATIENCE)
            event = int.from_bytes(monitor.recv_multipart()[0][:2], "little")
            self.socket.disable_monitor()
        return event == zmq.EVENT_DISCONNECTED

    def receive(self):
        while True:
            header, *payload = self.socket.recv_multipart()
            reply = self.schema.Reply.FromString(header)
            if reply.WhichOneof("kind"):
                self.payload = b"".join(payload)
                return reply

    def send(self, *payload, **fields):
        self.id += "job" in fields
        request = self.schema.Request(**{"id": self.id, "instance": self.instance, **fields})
        self.socket.send_multipart([request.SerializeToString(), *payload])

    def ask(self, *payload, **fields):
        self.send(*payload, **fields)
        return self.receive()

    def greet(self):
        self.welcome = self.ask(hello={"protocol": 1}).welcome
        self.instance = self.welcome.instance

    def refused(self, reply, status, cause):
        assert self.schema.Status.Name(reply.failure.status) == status, reply
        assert cause in reply.failure.message

    def create(self, **changes):
        offsets = np.cumsum([0, *(array.nbytes for array in PATTERN.values())])
        arrays = [{"role": role, "offset": int(offset)} for role, offset in zip(PATTERN, offsets, strict=False)]
        job = {"create": {**SHAPE, **changes}, "options": "ranks=all", "arrays": arrays}
        return self.ask(b"".join(array.tobytes() for array in PATTERN.values()), job=job)

    def solve(self, matrix, b=None, x=None):
        arrays = [{"role": "RIGHT_HAND_SIDE", **(b or {})}, {"role": "SOLUTION", **(x or {})}]
        return self.ask(B.tobytes(), job={"matrix": matrix, "solve": ONE_COLUMN, "arrays": arrays})

    def assert_solves(self, matrix, expected):
        assert self.solve(matrix).done.report.results[0].converged
        np.testing.assert_allclose(np.frombuffer(self.payload), expected)

    def begin_update(self, matrix):
        job = {"matrix": matrix, "update": {"count": COO.nnz}, "arrays": [{"role": "VALUES", "place": "STREAM"}]}
        return self.ask(job=job).ready

    def put_share(self, ready, rank, values):
        first, end = ready.layouts[0].rank_offsets[rank : rank + 2]
        share = values[first:end].tobytes()
        return self.ask(share, put={"ticket": ready.ticket, "rank": rank, "role": "VALUES", "bytes": len(share)})
