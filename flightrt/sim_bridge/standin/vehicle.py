"""The stand-in's vehicle: the MuJoCo plant, and the things that an autopilot's own modes do with it."""

from collections.abc import Callable
from dataclasses import replace

from flightrt.control.compiled import CompiledLaw
from flightrt.control.law import Settings
from flightrt.control.pid import Gains
from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.policies.contract import pid_contract
from flightrt.sim_bridge.body import RESTING_HEIGHT_M
from flightrt.sim_bridge.scenario import Scenario
from flightrt.sim_bridge.sitl.vehicle import SitlVehicle
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import GRAVITY, UP, Quat, Vec3
from flightrt.vehicle.thrust_curve import thrust_of

STEP_NS = 2 * MILLISECOND
_GENTLE, _HEADING_PER_S = Gains(half_rise_s=0.03), 0.3


class StandInVehicle:
    """Each step takes one of `stop`, `go`, `obey`, `climb` or `level`, and then `advance`."""

    def __init__(self, airframe: Airframe, scenario: Scenario) -> None:
        self.airframe = airframe
        self.vehicle = SitlVehicle(airframe, scenario, STEP_NS)
        self.state, self._command = self.vehicle.state, self.vehicle.plant.command
        self._settings = Settings(
            replace(airframe.vehicle(), heading_per_s=_HEADING_PER_S), Vec3(), STEP_NS / SECOND, _GENTLE
        )
        self._pilot = CompiledLaw(pid_contract(), self._settings, self.state, self._command)
        self._going_to: float | None = None
        self._piloted_ns = -SECOND
        self.hardest_landing_m_s = 0.0
        self.asked_b = Vec3()
        """The body rates of the last step, before `shape`."""
        self.shape: Callable[[Vec3], Vec3] = lambda rates_b: rates_b
        """What an autopilot does to body rates on their way to the plant's own rate loop."""
        self.stop()

    @property
    def height_m(self) -> float:
        return float(self.state.translation.position_w.z - RESTING_HEIGHT_M)

    @property
    def is_on_ground(self) -> bool:
        return self.height_m < 0.02

    @property
    def uprightness(self) -> float:
        attitude = self.state.rotation.attitude
        return float(1 - 2 * (attitude.x**2 + attitude.y**2))

    def limit_turning(self, acceleration_rad_s2: float) -> None:
        self.vehicle.plant.drive.vehicle.max_acceleration_rad_s2 = min(
            acceleration_rad_s2, self.airframe.max_acceleration_rad_s2
        )

    def stop(self) -> None:
        """With the rates that it has already, the rate loop asks nothing of the rotors."""
        self._command.thrust_m_s2, self._command.rates_b = 0.0, self.state.rotation.rates_b

    def go(self, height_m: float | None) -> None:
        """Hold the place where this began, at `height_m` or else at the height that it had then."""
        now_ns = self.vehicle.time_ns
        if now_ns - self._piloted_ns <= STEP_NS and height_m is not None and self._going_to is not None:
            self._pilot.settings.target_w.z = height_m + RESTING_HEIGHT_M
        elif now_ns - self._piloted_ns > STEP_NS or height_m != self._going_to:
            here_w = Vec3.of(self.state.translation.position_w)
            target_w = here_w if height_m is None else replace(here_w, z=height_m + RESTING_HEIGHT_M)
            self._pilot.reset(replace(self._settings, target_w=target_w))
        self._going_to, self._piloted_ns = height_m, now_ns
        self._pilot.fly_standby(STEP_NS / SECOND)

    def obey(self, signal: float, rates_b: Vec3) -> None:
        share = thrust_of(signal, self.airframe.rotors.curve)
        self._command.thrust_m_s2 = share * self.airframe.thrust_to_weight * GRAVITY
        self._ask(rates_b)

    def climb(self, speed_m_s: float, rates_b: Vec3) -> None:
        lift = GRAVITY + 4 * (speed_m_s - self.state.translation.velocity_w.z)
        self._command.thrust_m_s2 = max(lift, 0.0) / max(self.uprightness, 0.5)
        self._ask(rates_b)

    def _ask(self, rates_b: Vec3) -> None:
        command = self._command.rates_b
        command.x, command.y, command.z = rates_b

    def level(self, speed_m_s: float) -> None:
        """It does not brake."""
        up_b = Quat.of(self.state.rotation.attitude).rows()[2]
        self.climb(speed_m_s, UP.cross(up_b) * 6)

    def advance(self) -> None:
        sinking_m_s, was_flying = -self.state.translation.velocity_w.z, not self.is_on_ground
        self.asked_b = Vec3.of(self._command.rates_b)
        self._ask(self.shape(self.asked_b))
        self.vehicle.advance()
        self._ask(self.asked_b)
        if was_flying and self.is_on_ground:
            self.hardest_landing_m_s = max(self.hardest_landing_m_s, sinking_m_s)

    @property
    def share_asked(self) -> float:
        return min(float(self._command.thrust_m_s2) / (self.airframe.thrust_to_weight * GRAVITY), 1.0)
