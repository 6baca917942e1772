"""A link of the user's own."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

from flightrt.control.interface import Command, CommandPort, State, StatePort
from flightrt.control.law import LawShape
from flightrt.errors import Refused
from flightrt.runtime.link import Authority
from flightrt.tracing.records import Struct, allocate
from flightrt.vehicle import state as records


@runtime_checkable
class Link(Protocol):
    """Each tick calls `read` and then `send`, and neither may block. It may also be an `Authority`.

    Either can end the flight by raising `Refused`, as when a pilot has taken the vehicle. Nothing is sent after that.
    """

    def read(self) -> State | None:
        """The newest state, or None if there has been none since the last call."""

    def send(self, command: Command) -> None: ...


class LinkAdapter:
    """A `Link` as a `NativeLink`."""

    warm_up_ns = 0
    ending = ""

    def __init__(self, link: Link, shape: LawShape) -> None:
        self._link = link
        self.state, self.command = allocate(records.State()), allocate(shape.command())
        self._inlet = StatePort(shape.contract, self.state)
        self._accept = self._inlet.accept.run

    def show(self, status: Struct) -> None:
        """Commands tell who flew, from the law's `status`."""
        outlet = CommandPort(self.command, status)
        self._publish, self._copy = outlet.publish.run, outlet.values.copy

    def start(self, now_ns: int) -> None:
        pass

    def warm_up(self, now_ns: int) -> None:
        pass

    def read(self, now_ns: int) -> bool:
        if self.ending:
            return False
        try:
            state = self._link.read()
        except Refused as refusal:
            self._end(refusal)
            return False
        if not self._inlet.take(state):
            self._inlet.take_slowly(state)
        self._accept()
        return True

    def send(self, now_ns: int) -> None:
        self._publish()
        try:
            self._link.send(Command(self._copy()))
        except Refused as refusal:
            self._end(refusal)

    def _end(self, refusal: Refused) -> None:
        self.ending = str(refusal) or "the link ended the flight"


class AuthorityAdapter:
    """A user's `Authority`, whose `keep_flying` never raises: a broken link must not cut the hand-over short."""

    def __init__(self, authority: Authority, link: LinkAdapter) -> None:
        self._authority, self._link = authority, link

    def take(self) -> None:
        self._authority.take()

    def give_back(self, keep_flying: Callable[[], bool]) -> None:
        failure = ""

        def try_to_keep_flying() -> bool:
            nonlocal failure
            try:
                return keep_flying() and not self._link.ending
            except Exception as error:
                failure = failure or f"the link failed while the vehicle was given back: {error!r}"
                return False

        self._authority.give_back(try_to_keep_flying)
        if failure:
            raise Refused(failure)
