"""A proxy in front of the Firestore emulator, which can refuse or answer single calls."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc

from firestore_relay.emulator.ports import HOST

_ANY_SIZE = [("grpc.max_receive_message_length", -1), ("grpc.max_send_message_length", -1)]


class FirestoreProxy(grpc.GenericRpcHandler):
    def __init__(self, channel):
        self.host = None
        # Takes the method's name, such as Commit, and the request's bytes.
        self.refuses = lambda method, request: False
        self.refusal = grpc.StatusCode.RESOURCE_EXHAUSTED, "An injected fault"
        # Takes the call's metadata too, and gives replies in place of the emulator's, or None.
        self.answers = lambda method, request, metadata: None
        self.replies = 0
        self._channel = channel

    def service(self, call):
        # On the wire a single reply is a stream of one, so this serves every method that we use.
        def forward(request, context):
            method, metadata = call.method.rpartition("/")[2], call.invocation_metadata
            if self.refuses(method, request):
                context.abort(*self.refusal)
            try:
                if (replies := self.answers(method, request, metadata)) is None:
                    replies = self._channel.unary_stream(call.method)(request, metadata=metadata)
                for reply in replies:
                    self.replies += 1
                    yield reply
            except grpc.RpcError as error:
                context.abort(error.code(), error.details())

        return grpc.unary_stream_rpc_method_handler(forward)


@contextmanager
def firestore_proxy(upstream):
    with grpc.insecure_channel(upstream, _ANY_SIZE) as channel:
        proxy = FirestoreProxy(channel)
        server = grpc.server(ThreadPoolExecutor(100), [proxy], options=_ANY_SIZE)
        proxy.host = f"{HOST}:{server.add_insecure_port(f'{HOST}:0')}"
        server.start()
        try:
            yield proxy
        finally:
            server.stop(None).wait()
