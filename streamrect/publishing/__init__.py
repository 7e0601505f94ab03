"""Events over ZeroMQ: the `zmq` sink and its `Subscriber`. docs/publishing.md has the format."""
