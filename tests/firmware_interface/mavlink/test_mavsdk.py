"""MAVSDK, which shares no code with pymavlink or with us, plays the autopilot and says what it understood."""

import json
from contextlib import closing

import pytest

pytest.importorskip("mavsdk")

from mavsdk import ComponentType, Configuration, Mavsdk
from mavsdk.plugins.action_server import ActionServer, AllowableFlightModes, FlightMode
from mavsdk.plugins.mavlink_direct import MavlinkDirect
from mavsdk.plugins.param_server import ParamServer

from flightrt.control.timing import MILLISECOND
from flightrt.firmware_interface.mavlink import px4
from flightrt.firmware_interface.mavlink.parameters import Parameters
from flightrt.firmware_interface.mavlink.profile import MotorMap, ThrustMap
from flightrt.firmware_interface.mavlink.releases import Autopilot, find_release
from flightrt.firmware_interface.mavlink.session import Order, Session
from flightrt.firmware_interface.mavlink.setpoints import Setpoints
from flightrt.firmware_interface.transport import open_transport
from flightrt.runtime.clock import MonotonicClock
from flightrt.tracing.records import allocate
from flightrt.vehicle.geometry import Vec3
from flightrt.vehicle.state import Command
from tests.rehearsing import free_port

pytestmark = pytest.mark.heavy


@pytest.fixture
def pair():
    port = free_port()
    with (
        closing(open_transport(f"udpin:127.0.0.1:{port}")) as transport,
        Mavsdk(Configuration.create_with_component_type(ComponentType.AUTOPILOT)) as sdk,
    ):
        sdk.add_any_connection(f"udpout://127.0.0.1:{port}")
        session = Session(transport, MonotonicClock())
        assert session.wait(lambda: session.vehicle.system == 1 and sdk.get_systems(), 30)
        yield session, sdk


def test_it_reads_our_heartbeat_and_setpoint(pair):
    session, sdk = pair
    heard, direct = {}, MavlinkDirect(sdk.get_systems()[0])
    direct.subscribe_message(
        "", lambda message, _: heard.update({message.message_name: json.loads(message.fields_json)})
    )
    setpoints = Setpoints(session, allocate(Command(10.0, Vec3(0.5, 1.5, -0.25))))
    setpoints.aim(ThrustMap(MotorMap(0.0), 0.0, 20.0))
    setpoints.send(1234 * MILLISECOND)
    assert session.wait(lambda: heard.keys() >= {"HEARTBEAT", "SET_ATTITUDE_TARGET"}, 30)
    assert heard["HEARTBEAT"].items() >= {"type": 18, "autopilot": 8}.items()
    expected = {"time_boot_ms": 1234, "target_system": 1, "target_component": 1, "type_mask": 128, "q": [1, 0, 0, 0]}
    expected |= {"body_roll_rate": 0.5, "body_pitch_rate": -1.5, "body_yaw_rate": 0.25, "thrust": 0.5}
    assert heard["SET_ATTITUDE_TARGET"].items() >= expected.items()


def test_it_obeys_our_commands_and_we_read_its_answers(pair):
    session, sdk = pair
    actions, modes = ActionServer(sdk.server_component()), []
    actions.subscribe_flight_mode_change(lambda _, mode, __: modes.append(mode))
    actions.set_allowable_flight_modes(AllowableFlightModes(*[True] * 7))
    actions.set_armable(False, False)
    assert session.command(Order(400, (1,))) not in (0, None)
    actions.set_armable(True, False)
    assert session.command(Order(400, (1,))) == 0 and session.wait(lambda: session.vehicle.armed, 30)
    for ours, theirs in ((px4.OFFBOARD, FlightMode.OFFBOARD), (px4.LAND, FlightMode.LAND)):
        assert session.command(px4.profile(find_release(Autopilot.PX4)).set_mode(ours)) == 0
        assert session.wait(
            lambda ours=ours, theirs=theirs: modes[-1:] == [theirs] and session.vehicle.mode == ours, 30
        )


def test_it_stores_our_parameters_as_px4_would(pair):
    session, sdk = pair
    server = ParamServer(sdk.server_component())
    server.provide_param_int("COM_OBL_RC_ACT", 2)
    server.provide_param_float("COM_OF_LOSS_T", 1.0)
    parameters = Parameters(session, integers_as_bits=True)
    found = parameters.read(["COM_OBL_RC_ACT", "COM_OF_LOSS_T"])
    assert [parameter.value for parameter in found.values()] == [2, 1.0]
    assert parameters.write(found["COM_OBL_RC_ACT"], 5) and parameters.write(found["COM_OF_LOSS_T"], 0.25)
    assert (server.retrieve_param_int("COM_OBL_RC_ACT"), server.retrieve_param_float("COM_OF_LOSS_T")) == (5, 0.25)
