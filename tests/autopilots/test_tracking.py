"""A figure-eight at 5 m/s, flown by flightrt and by the autopilot's own position controller. Stock gains, in wind."""

from contextlib import closing

import numpy as np

from flightrt.control.path_plan import plan_path
from flightrt.control.route_config import RouteConfig
from flightrt.control.supervisor import blames_actor
from flightrt.control.timing import SECOND
from flightrt.firmware_interface.mavlink import messages
from flightrt.flight.offboard_options import path_limits
from flightrt.runtime.loop import Ending
from flightrt.vehicle.airframe import find_airframe
from flightrt.vehicle.frames import swap_world
from flightrt.vehicle.geometry import Vec3
from tests.autopilots.lockstep import Lockstep
from tests.autopilots.test_stock import rms, show
from tests.fast_eight import RAMP_S, FastEight

EIGHT, FLIGHTS = FastEight(5.0, 5.3), 3
_NO_YAW = 0b1100_0000_0000


class Samples:
    """The autopilot's estimates by the time at which it made them, against the path at that time."""

    def __init__(self, flight, goal_w):
        self._state, self._goal_w, self._rows = flight.flight.link.state.translation, goal_w, []

    def take(self, now_ns):
        now_s, place_w, goal_w = now_ns / SECOND, Vec3.of(self._state.position_w), Vec3.of(self._goal_w)
        self._rows.append((now_s, *goal_w, now_s - self._state.age_s, *place_w))

    def rmse_m(self):
        """While the figure is at its full speed."""
        now_s, *goals_w, made_s, x, y, z = np.transpose(self._rows)
        errors_m = np.subtract([np.interp(made_s, now_s, axis) for axis in goals_w], [x, y, z])
        laps_s = now_s[np.hypot(*goals_w[:2]) > EIGHT.speed_m_s / EIGHT.rad_s * 0.7]
        assert np.ptp(laps_s) > EIGHT.duration_s - 3 * RAMP_S
        return rms(np.linalg.norm(errors_m, axis=0)[(made_s > laps_s[0]) & (made_s < laps_s[-1])])


def watched(flight):
    link, samples = flight.flight.link, Samples(flight, flight.flight.law.memory.setpoint.goal_w)
    send = link.send
    link.send = lambda now_ns: (samples.take(now_ns), send(now_ns))
    return samples


def flown_by_the_autopilot(flight, path):
    """In place of our loop, it is sent the same path's position, velocity and acceleration at 50 Hz."""
    link, session, goal_w = flight.flight.link, flight.session, flight.flight.law.memory.setpoint.goal_w
    samples, alignment = Samples(flight, goal_w), session.vehicle.receiver.alignment

    def fly(_):
        link.start(start_ns := session.clock.now())
        for index, knot in enumerate([path.table[0]] * 150 + [*path.table]):
            session.poll(now_ns := session.clock.spin_until(start_ns + index * SECOND // 50))
            goal_w.x, goal_w.y, goal_w.z = knot[:3]
            motion = Vec3(*knot[:3]) - Vec3.of(alignment.shift_w), Vec3(*knot[3:6]), Vec3(*knot[6:9])
            names = "x", "y", "z", "vx", "vy", "vz", "afx", "afy", "afz"
            fields = zip(names, (value for part in motion for value in swap_world(part)), strict=True)
            session.tell(messages.SET_POSITION_TARGET_LOCAL_NED, coordinate_frame=1, type_mask=_NO_YAW, **dict(fields))
            link.setpoints.sent_ns, link.setpoints.is_pointing = now_ns, True
            session.beat(now_ns)
            samples.take(now_ns)
        return Ending.FINISHED

    flight.flight.loop.fly = fly
    return samples


def test_a_fast_figure_has_a_third_of_the_autopilot_s_own_error(launch, sac):
    airframe, sitl = find_airframe("x500"), launch(airframe="x500", realistic=True, plant=False)
    path = plan_path(EIGHT.trajectory((0, 0, 1.5)), airframe, path_limits(airframe), waits=True)
    route, errors_m, takeovers, samples = RouteConfig.along(path), {}, [], []
    pilots = {"actor": (sac, watched), "pid": (None, watched), "own": (None, lambda f: flown_by_the_autopilot(f, path))}
    with closing(Lockstep(sitl, airframe, seed=100)) as lockstep:
        for pilot, (actor, adapt) in [*pilots.items()] * FLIGHTS:
            outcome, *_ = lockstep.fly(actor, route.finishing_s() + 1, route, lambda f, a=adapt: samples.append(a(f)))
            assert outcome.completed, outcome.failure
            errors_m.setdefault(pilot, []).append(samples[-1].rmse_m())
            takeovers.append(sum(n for cause, n in outcome.statistics.takeovers.items() if blames_actor(cause)))
    show(sitl, "figure-eight at 5 m/s", **errors_m, takeovers=takeovers)
    assert np.mean(errors_m["actor"]) <= min(0.10, np.mean(errors_m["own"]) / 3)
