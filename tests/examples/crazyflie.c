/* One turn of the Crazyflie's stabilizer loop around the example, for test_crazyflie.py to call. */
#include "crazyflie_controller.c"

static stabilizerStep_t now_ms;
static setpoint_t commanded;

uint64_t usecTimestamp(void) { return now_ms * 1000ull; }

/* The modes are of x and y, z, yaw and the quaternion. */
void command(const int modes[4], const float v[12], bool in_body)
{
    commanded = (setpoint_t){
        .timestamp = now_ms,
        .mode = {.x = modes[0], .y = modes[0], .z = modes[1], .yaw = modes[2], .quat = modes[3]},
        .position = {.x = v[0], .y = v[1], .z = v[2]},
        .velocity = {.x = v[3], .y = v[4], .z = v[5]},
        .acceleration = {.x = v[6], .y = v[7], .z = v[8]},
        .attitude.yaw = v[9],
        .attitudeRate.yaw = v[10],
        .attitudeQuaternion = {.w = cosf(v[11] * RADIANS_PER_DEGREE / 2), .z = sinf(v[11] * RADIANS_PER_DEGREE / 2)},
        .velocity_body = in_body,
    };
}

void stabilize(const policy_state *sample, float forces_n[4])
{
    static control_t control;
    static motors_thrust_uncapped_t thrust;
    const policy_vec3 p = sample->translation.position_w, v = sample->translation.velocity_w, w = sample->rotation.rates_b;
    const policy_quat q = sample->rotation.attitude;
    const float degrees = 1 / RADIANS_PER_DEGREE;
    const sensorData_t sensors = {.gyro = {.x = w.x * degrees, .y = w.y * degrees, .z = w.z * degrees}, .acc.z = 1};
    const state_t state = {
        .attitude.roll = atan2f(2 * (q.w * q.x + q.y * q.z), 1 - 2 * (q.x * q.x + q.y * q.y)) * degrees,
        .attitude.pitch = -asinf(2 * (q.w * q.y - q.x * q.z)) * degrees,
        .attitude.yaw = atan2f(2 * (q.w * q.z + q.x * q.y), 1 - 2 * (q.y * q.y + q.z * q.z)) * degrees,
        .attitudeQuaternion = {.x = q.x, .y = q.y, .z = q.z, .w = q.w},
        .position = {.x = p.x, .y = p.y, .z = p.z},
        .velocity = {.x = v.x, .y = v.y, .z = v.z},
    };

    controllerOutOfTree(&control, &commanded, &sensors, &state, ++now_ms);
    powerDistribution(&control, &thrust);
    for (int motor = 0; motor < 4; motor++) forces_n[motor] = thrust.list[motor] * THRUST_MAX / UINT16_MAX;
}
