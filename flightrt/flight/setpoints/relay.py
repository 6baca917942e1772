"""The process between a UDP port and a flight. Whatever floods the port, a tick only ever sees the newest set-point."""

import select
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.errors import InputError
from flightrt.firmware_interface.transport import Address, Transport, open_transport, share_transport
from flightrt.flight.setpoints.config import StreamConfig
from flightrt.flight.setpoints.mailbox import SetpointStream
from flightrt.runtime.child import Child

_STATE_NS = 20 * MILLISECOND
_START_S = 20.0


class Relay:
    """It also tells whoever last sent a sound frame how the vehicle is, as an autopilot would."""

    def __init__(self, transport: Transport, mailbox: SetpointStream, key: bytes | None, system: int | None) -> None:
        from flightrt.firmware_interface.mavlink.position_targets import TargetPort  # pymavlink is large

        self._transport, self._mailbox, self._port = transport, mailbox, TargetPort(key, system)
        self._has_peer, self._fault = False, mailbox.fault
        self._state_ns = self._beat_ns = 0

    def poll(self, now_ns: int) -> None:
        transport, mailbox, port = self._transport, self._mailbox, self._port
        if datagram := transport.receive():
            is_sound, request = port.read(datagram)
            mailbox.shared.rejected = port.rejected
            if request:
                mailbox.post(request)
            if is_sound:
                transport.keep_peer()
                self._has_peer = True
        if not self._has_peer or now_ns < self._state_ns:
            return
        self._state_ns, state = now_ns + _STATE_NS, mailbox.state
        if now_ns >= self._beat_ns:
            self._beat_ns = now_ns + SECOND
            transport.send(port.heartbeat(is_flying=state is not None))
        if state:
            transport.send(port.state(state, now_ns // MILLISECOND))
        if self._fault != (fault := mailbox.fault):
            self._fault = fault
            if fault:
                transport.send(port.warning(fault))


def _serve(address: Address, link: int, memory: int, key: bytes | None, system: int | None) -> None:
    transport, mailbox = share_transport(address, link), SetpointStream.attach(memory)
    relay, start_ns = Relay(transport, mailbox, key, system), time.monotonic_ns()
    while transport.receive():  # what came while this process started is old
        pass
    mailbox.shared.is_relayed = True
    while True:
        select.select([link], [], [], _STATE_NS / SECOND / 4)
        relay.poll(time.monotonic_ns() - start_ns)


@contextmanager
def relayed(config: StreamConfig) -> Iterator[StreamConfig]:
    """`config`, with a mailbox that its port feeds for as long as this lasts."""
    address, mailbox = config.source, SetpointStream()
    assert isinstance(address, Address)
    with closing(open_transport(str(address))) as transport:
        descriptors = transport.fileno(), mailbox.descriptor
        with closing(Child(_serve, address, *descriptors, config.key, config.system, descriptors=descriptors)) as child:
            give_up_s = time.monotonic() + _START_S
            while not mailbox.shared.is_relayed:
                if child.has_ended or time.monotonic() > give_up_s:
                    raise InputError(f"The process that listens on {config.name} did not start", "Try again")
                time.sleep(0.005)
            yield replace(config, relayed=mailbox)
