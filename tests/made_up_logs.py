"""A made-up flight, and the files in which PX4, ArduCopter and a spreadsheet would hold it."""

import struct
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from flightrt.identification.signals import Series, Signals
from flightrt.vehicle.allocation import Allocation, named_layout
from flightrt.vehicle.geometry import GRAVITY

HOVER, VOLTAGE_V = 0.55, 15.0
TAKE_OFF_S = 3.0
LATITUDE_DEG, LONGITUDE_DEG, SERIAL = 47.3977419, 8.5455938, "000600000000383638393239510d0035002d"
_FRD = np.array([1, -1, -1])
_ENU_TO_NED = Rotation.from_matrix([[0, 1, 0], [1, 0, 0], [0, 0, -1]])


@dataclass(frozen=True)
class Flight:
    """In our frames, with its rotors clockwise from the nose."""

    times_s: np.ndarray
    rotors: np.ndarray
    rates: np.ndarray
    force: np.ndarray
    torques: np.ndarray
    attitude: np.ndarray
    velocity: np.ndarray
    position: np.ndarray
    is_flying: np.ndarray

    def only(self, rows):
        return Flight(**{name: values[rows] for name, values in vars(self).items()})

    def during(self, start_s, end_s, **values):
        rows = ((start_s <= self.times_s) & (self.times_s < end_s))[:, None]
        return replace(self, **{name: np.where(rows, value, getattr(self, name)) for name, value in values.items()})

    def signals(self, **more):
        return Signals(*(Series(self.times_s, values) for values in (self.rotors, self.rates, self.force)), **more)

    @property
    def attitude_ned(self):
        return _ENU_TO_NED * Rotation.from_quat(self.attitude, scalar_first=True) * Rotation.from_matrix(np.diag(_FRD))


def made_up_flight(layout="x", airborne_s=14.0, rate_hz=50):
    """It idles, sways in the air, and idles again."""
    times_s = np.arange(0, airborne_s + 2 * TAKE_OFF_S, 1 / rate_hz)
    is_flying = ((times_s >= TAKE_OFF_S) & (times_s < TAKE_OFF_S + airborne_s))[:, None]
    pace = np.array([3.1, 4.3, 1.7])
    phase = times_s[:, None] * pace
    torques, factors = 0.08 * np.cos(phase), Allocation(named_layout(layout, 1.0), 1.0).factors
    lift = 1 + 0.15 * np.sin(2.3 * times_s[:, None])
    rotors = np.where(is_flying, HOVER * np.sqrt(lift + torques @ factors.T), 0.1)
    noise = np.random.default_rng(0).normal(size=(2, len(times_s), 3))
    turned = Rotation.from_euler("z", 0.7) * Rotation.from_rotvec(-0.1 * np.cos(phase) * is_flying)
    return Flight(
        times_s,
        rotors,
        0.1 * pace * np.sin(phase) * is_flying + 0.003 * noise[0],
        np.where(is_flying, lift, 1.0) * (0, 0, GRAVITY) + 0.05 * noise[1],
        torques * is_flying,
        turned.as_quat(scalar_first=True),
        np.cos(phase / 4),
        4 / pace * np.sin(phase / 4) + (8123.0, -4567.0, 30.0),
        is_flying,
    )


def csv_text(flight, delimiter=",", **renamed):
    names = ["time_s", *(f"rotor_{number}" for number in range(1, flight.rotors.shape[1] + 1))]
    names += [f"{stem}_{axis}" for stem in ("rate", "accel", "velocity", "position") for axis in "xyz"]
    names += [f"attitude_{part}" for part in "wxyz"]
    parts = flight.times_s, flight.rotors, flight.rates, flight.force, flight.velocity, flight.position, flight.attitude
    rows = (delimiter.join(f"{value:.6f}" for value in row) for row in np.column_stack(parts).tolist())
    return "\n".join([delimiter.join(renamed.get(name, name) for name in names), *rows, ""])


def _packed(fields, count):
    """A row of bytes for each sample, from pairs of a numpy type and values."""
    table = np.zeros(count, [(f"f{n}", kind, np.shape(values)[1:]) for n, (kind, values) in enumerate(fields)])
    for name, (_, values) in zip(table.dtype.names, fields, strict=True):
        table[name] = values
    return table.view(np.uint8).reshape(count, -1)


def _ulog_message(kind, payload):
    return struct.pack("<HB", len(payload), ord(kind)) + payload


def _ulog_value(kind, key, raw):
    return _ulog_message(kind, bytes([len(key)]) + key.encode() + raw)


def ulog_bytes(flight, parameters, topics):
    """`topics` go beside the sensors' and the estimator's. A name that ends in a colon and a digit is that instance."""
    count, north_east_down = len(flight.times_s), _ENU_TO_NED.apply
    state = np.hstack([north_east_down(flight.position), north_east_down(flight.velocity), np.ones((count, 2))])
    names = "x", "y", "z", "vx", "vy", "vz", "v_xy_valid", "v_z_valid"
    topics = {
        "sensor_combined": {"gyro_rad": flight.rates * _FRD, "accelerometer_m_s2": flight.force * _FRD},
        "vehicle_attitude": {"q": flight.attitude_ned.as_quat(scalar_first=True, canonical=True)},
        "vehicle_local_position": dict(zip(names, state.T, strict=True))
        | {"ref_lat": LATITUDE_DEG, "ref_lon": LONGITUDE_DEG}
        | topics.get("vehicle_local_position", {}),
        "vehicle_rates_setpoint": dict(zip(("roll", "pitch", "yaw"), (flight.rates * _FRD).T, strict=True)),
    } | {name: fields for name, fields in topics.items() if name != "vehicle_local_position"}
    head = [b"ULog\x01\x12\x35\x01" + bytes(8), _ulog_value("I", f"char[{len(SERIAL)}] sys_uuid", SERIAL.encode())]
    head += [_ulog_value("P", f"float {name}", struct.pack("<f", value)) for name, value in parameters.items()]
    subscriptions, rows = [], []
    for number, (topic, fields) in enumerate(topics.items()):
        name, _, instance = topic.partition(":")
        listed = "".join(f"float{f'[{v.shape[1]}]' if np.ndim(v) > 1 else ''} {key};" for key, v in fields.items())
        head.append(_ulog_message("F", f"{name}:uint64_t timestamp;{listed}".encode()))
        subscriptions.append(_ulog_message("A", struct.pack("<BH", int(instance or 0), number) + name.encode()))
        body = _packed([("<u2", number), ("<u8", flight.times_s * 1e6), *(("<f4", v) for v in fields.values())], count)
        rows += [_packed([("<u2", body.shape[1]), ("u1", ord("D"))], count), body]
    return b"".join(head + subscriptions) + np.hstack(rows).tobytes()


PX4_X = 0, 2, 3, 1
"""Our rotor on each motor, which ArduCopter has too."""


def px4_log(flight, parameters=None, topics=None, arm_m=0.2):
    """Of a quadcopter with control allocation."""
    geometry = {"MAV_TYPE": 2, "CA_ROTOR_COUNT": 4}
    for motor, (north, east, moment) in enumerate([(1, 1, 0.05), (-1, -1, 0.05), (1, -1, -0.05), (-1, 1, -0.05)]):
        geometry |= {f"CA_ROTOR{motor}_PX": north * arm_m, f"CA_ROTOR{motor}_PY": east * arm_m}
        geometry[f"CA_ROTOR{motor}_KM"] = moment
    motors = {"actuator_motors": {"control": flight.rotors[:, PX4_X]}}
    return ulog_bytes(flight, geometry | (parameters or {}), motors | (topics or {}))


_DATAFLASH_TYPES = {"Q": "<u8", "I": "<u4", "H": "<u2", "B": "u1", "f": "<f4", "L": "<i4", "N": "S16", "Z": "S64"}


def _dataflash_rows(number, name, codes, columns, count):
    """The message that gives their format, and the rows."""
    fields = [(_DATAFLASH_TYPES[code], values) for code, values in zip(codes, columns.values(), strict=True)]
    rows = _packed([("S2", b"\xa3\x95"), ("u1", number), *fields], count)
    described = (text.encode() for text in (name, codes, ",".join(columns)))
    return b"\xa3\x95\x80" + struct.pack("<BB4s16s64s", number, rows.shape[1], *described), rows


def arducopter_log(flight, parameters=None, channels=PX4_X, texts=("ArduCopter V4.6.2",), is_old=False):
    """`channels` has our rotor on each output. An old log is as release 3.3 wrote it."""
    if not is_old:
        parameters = {"FRAME_CLASS": 1, "FRAME_TYPE": 1, "MOT_PWM_MIN": 1100, "MOT_PWM_MAX": 1900} | (parameters or {})

    def named(names, values):
        return dict(zip(names.split(), np.transpose(values), strict=True))

    pulses = np.round(1100 + 800 * flight.rotors[:, channels])
    rates_deg_s = np.degrees(flight.rates * _FRD) * (100 if is_old else 1)
    outputs = np.column_stack([flight.torques * _FRD, flight.rotors.mean(axis=1)]) * (
        [4500] * 3 + [1000] if is_old else 1
    )
    state = np.hstack([_ENU_TO_NED.apply(flight.velocity), _ENU_TO_NED.apply(flight.position)])
    streams = [
        (
            "IMU",
            "ffffff",
            named("GyrX GyrY GyrZ AccX AccY AccZ", np.hstack([flight.rates * _FRD, flight.force * _FRD])),
        ),
        ("RCOU", "H" * len(channels), {f"{'Ch' if is_old else 'C'}{n}": row for n, row in enumerate(pulses.T, 1)}),
        ("ATT", "fff", named("Yaw Pitch Roll", flight.attitude_ned.as_euler("ZYX", degrees=True))),
        ("RATE", "f" * 10, named("RDes PDes YDes R P Y ROut POut YOut AOut", np.hstack([rates_deg_s] * 2 + [outputs]))),
        ("EKF1" if is_old else "XKF1", "ffffff", named("VN VE VD PN PE PD", state)),
        ("CURR", "H", {"Volt": 100 * VOLTAGE_V}) if is_old else ("BAT", "Bf", {"Inst": 0, "Volt": VOLTAGE_V}),
        ("GPS", "LL", {"Lat": round(LATITUDE_DEG * 1e7), "Lng": round(LONGITUDE_DEG * 1e7)}),
    ]
    code, clock = ("I", {"TimeMS": flight.times_s * 1e3}) if is_old else ("Q", {"TimeUS": flight.times_s * 1e6})
    numbers = {name: number for number, (name, *_) in enumerate(streams)}
    timed = [
        _dataflash_rows(numbers[name], name, code + codes, clock | columns, len(flight.times_s))
        for name, codes, columns in streams
    ]
    texts = [*texts, f"CubeOrange {SERIAL}"]
    once = [
        _dataflash_rows(64, "PARM", "Nf", {"Name": [*parameters], "Value": [*parameters.values()]}, len(parameters)),
        _dataflash_rows(65, "MSG", "Z", {"Message": texts}, len(texts)),
    ]
    formats = b"".join(form for form, _ in timed + once)
    return formats + b"".join(rows.tobytes() for _, rows in once) + np.hstack([rows for _, rows in timed]).tobytes()


def assert_holds(record, flight, tolerance=2e-3):
    """The record has the flight's one stretch, in our frames."""
    (stretch,) = record.stretches
    rows = np.searchsorted(flight.times_s, stretch.rates_b.times_s - 2e-3)
    flown = flight.only(rows)
    assert flown.is_flying.all() and len(rows) > 0.8 * flight.is_flying.sum()
    pairs = [
        (stretch.rotors, flown.rotors),
        (stretch.rates_b, flown.rates),
        (stretch.specific_force_b, flown.force),
        (stretch.velocity_w, flown.velocity),
        (stretch.position_w, flown.position - flown.position[0]),
    ]
    for series, truth in pairs:
        np.testing.assert_allclose(series.values, truth, atol=tolerance)
    np.testing.assert_allclose(abs((stretch.attitude.values * flown.attitude).sum(axis=1)), 1, atol=1e-6)
    return stretch, flown
