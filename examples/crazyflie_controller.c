/* A Crazyflie out-of-tree controller around the files that `flightrt compile --target crazyflie` writes.
 * It has flown only in simulation. docs/guides/crazyflie.md says how to build it.
 *
 * The stock PID takes off and lands. Setting the parameter flightrt.engage in flight hands the vehicle to the
 * policy, which then follows the commander. The console and the log group flightrt say who flies, and why.
 */
#define DEBUG_MODULE "FLIGHTRT"

#include <math.h>

#include "autoconf.h"

/* These options came with release 2025.12, as did the code behind controlModeForce. Earlier releases accept that
 * mode and leave the motors as they were. With no battery compensation, a force is only a share of the voltage. */
#if !defined(CONFIG_ENABLE_THRUST_BAT_COMPENSATED) ||                                               \
    !(defined(CONFIG_CRAZYFLIE_21_PLUS) || defined(CONFIG_CRAZYFLIE_THRUST_UPGRADE_KIT) ||          \
      defined(CONFIG_CRAZYFLIE_LEGACY_PROPELLERS) || defined(CONFIG_THRUST_BAT_COMPENSATION_MAX_THRUST))
#error "This needs crazyflie-firmware 2025.12 or later, for a Crazyflie 2.x or Brushless, with battery compensation on"
#endif

#include "attitude_controller.h"
#include "controller.h"
#include "controller_pid.h"
#include "debug.h"
#include "log.h"
#include "param.h"
#include "platform_defaults.h"
#include "power_distribution.h"
#include "usec_time.h"

#include "policy_law.h"
#if POLICY_HAS_ACTOR
#include "policy_test.h"
#endif

_Static_assert(RATE_MAIN_LOOP % POLICY_RATE_HZ == 0, "Compile with a --rate that divides 1000, such as 500");
_Static_assert(POLICY_IS_QUAD_X, "List the rotors of the airframe as motors 1 to 4 of the Crazyflie");
_Static_assert(THRUST_MAX > 0.9f * POLICY_ROTOR_THRUST_N,
               "The airframe has more thrust than THRUST_MAX. Compile with the --airframe of this Crazyflie");
_Static_assert(POLICY_MASS_KG > 0.95f * CF_MASS && POLICY_MASS_KG < 2 * CF_MASS,
               "The mass of the airframe is far from CF_MASS. Compile with the --airframe of this Crazyflie");

#define TURN_RAD 6.2831853f
#define RADIANS_PER_DEGREE (TURN_RAD / 360)
#define GRAVITY 9.81f
#define CLEARANCE_M 0.1f

/* How a gap to the commander's set-point is closed, along each axis. What it feeds forward comes on top. */
#define APPROACH_PER_S 1.5f
#define APPROACH_M_S 0.8f
#define STEERING_M_S2 1.5f
#define SLIP_M_S 0.2f /* an acceleration that overruns the velocity by this is doubted, and by twice this ignored */
#define TURNING_PER_S 4.0f
#define OLDEST_S 0.25f /* past this, a position is taken to be at rest */

/* The log variables flightrt.pilot and flightrt.ended. */
enum { PILOT_STOCK, PILOT_ACTOR, PILOT_FALLBACK };
enum { NOT_ENDED, SWITCHED_OFF, FAILED_TEST, OTHER_MODE, TOO_LOW, TURN_TOO_FAST, GAVE_UP };
static const char *const endings[] = {
    [SWITCHED_OFF] = "engage was cleared",
    [FAILED_TEST] = "the self-test failed",
    [OTHER_MODE] = "no position or velocity to follow",
    [TOO_LOW] = "too low",
    [TURN_TOO_FAST] = "the yaw rate is too high",
};

static policy_controller law;
static policy_reference reference;
static float heading_rad;
static uint8_t engage, pilot, cause, ended, gave_up;
static uint16_t takeovers;
static bool is_sound;
static uint64_t tick_started_us;
static uint32_t setpoint_stamp;
static float setpoint_age_s;

static bool is_late(void)
{
    return usecTimestamp() - tick_started_us > POLICY_CUTOFF_US;
}

static float within(float value, float limit)
{
    return value > limit ? limit : value < -limit ? -limit : value;
}

static float most_yaw_rate_rad_s(void)
{
    return 0.45f * law.settings.vehicle.heading_per_s; /* the law never asks for more than 0.5 of it */
}

static float yaw_of(const quaternion_t *q)
{
    return atan2f(2 * (q->w * q->z + q->x * q->y), 1 - 2 * (q->y * q->y + q->z * q->z));
}

typedef struct {
    float position, velocity, acceleration, jerk;
} axis_t;

/* The guard judges the vehicle against the reference, so that must never jump, though the commander's set-point may. */
static axis_t follow_axis(float position, float velocity, stab_mode_t mode, axis_t wanted, float dt_s)
{
    if (mode == modeAbs) {
        const float age_s = setpoint_age_s;
        if (age_s > OLDEST_S) wanted = (axis_t){.position = wanted.position + wanted.velocity * OLDEST_S};
        wanted.position += (wanted.velocity + wanted.acceleration * age_s / 2) * age_s;
        wanted.velocity += wanted.acceleration * age_s;
        const float gap = wanted.position - (position + velocity * dt_s);
        wanted.velocity += within(APPROACH_PER_S * gap, APPROACH_M_S + fabsf(wanted.velocity));
    } else {
        wanted.acceleration = wanted.jerk = 0;
    }
    const float slip = wanted.velocity - (velocity + wanted.acceleration * dt_s);
    /* An acceleration that the positions belie, such as one with gravity in it, would outrun the steering for ever. */
    const float overrun = wanted.acceleration > 0 ? -slip : wanted.acceleration < 0 ? slip : 0;
    const float trust = 0.5f + within(1.5f - overrun / SLIP_M_S, 0.5f);
    const float acceleration = trust * wanted.acceleration + within(4 * APPROACH_PER_S * slip, STEERING_M_S2);
    position += (velocity + acceleration * dt_s / 2) * dt_s;
    return (axis_t){position, velocity + acceleration * dt_s, acceleration, trust * wanted.jerk};
}

static void follow_heading(const setpoint_t *setpoint, float dt_s)
{
    const bool is_angle = setpoint->mode.yaw == modeAbs;
    float rate_rad_s = setpoint->attitudeRate.yaw * RADIANS_PER_DEGREE;

    if (is_angle || (setpoint->mode.yaw == modeDisable && setpoint->mode.quat == modeAbs)) {
        float wanted_rad = is_angle ? setpoint->attitude.yaw * RADIANS_PER_DEGREE : yaw_of(&setpoint->attitudeQuaternion);
        wanted_rad += rate_rad_s * fminf(setpoint_age_s, OLDEST_S);
        if (setpoint_age_s > OLDEST_S) rate_rad_s = 0;
        rate_rad_s += TURNING_PER_S * remainderf(wanted_rad - heading_rad, TURN_RAD);
    } else if (setpoint->mode.yaw == modeDisable) {
        rate_rad_s = 0;
    }
    reference.heading_rate_rad_s = within(rate_rad_s, most_yaw_rate_rad_s());
    heading_rad = remainderf(heading_rad + reference.heading_rate_rad_s * dt_s, TURN_RAD);
    reference.heading = (policy_quat){cosf(heading_rad / 2), 0, 0, sinf(heading_rad / 2)};
}

static void follow(const setpoint_t *setpoint, const state_t *state, float dt_s)
{
    policy_vec3 velocity_w = {setpoint->velocity.x, setpoint->velocity.y, setpoint->velocity.z};

    if (setpoint->velocity_body) {
        const float yaw_rad = yaw_of(&state->attitudeQuaternion), cosine = cosf(yaw_rad), sine = sinf(yaw_rad);
        velocity_w.x = cosine * setpoint->velocity.x - sine * setpoint->velocity.y;
        velocity_w.y = sine * setpoint->velocity.x + cosine * setpoint->velocity.y;
    }
    setpoint_age_s = setpoint->timestamp == setpoint_stamp ? setpoint_age_s + dt_s : 0;
    setpoint_stamp = setpoint->timestamp;
#define FOLLOW(i)                                                                                   \
    follow_axis(reference.position_w.i, reference.velocity_w.i, setpoint->mode.i,                   \
                (axis_t){setpoint->position.i, velocity_w.i, setpoint->acceleration.i, setpoint->jerk.i}, dt_s)
    const axis_t x = FOLLOW(x), y = FOLLOW(y), z = FOLLOW(z);

    reference.position_w = reference.goal_w = (policy_vec3){x.position, y.position, z.position};
    reference.velocity_w = (policy_vec3){x.velocity, y.velocity, z.velocity};
    reference.acceleration_w = (policy_vec3){x.acceleration, y.acceleration, z.acceleration};
    reference.jerk_w = (policy_vec3){x.jerk, y.jerk, z.jerk};
    for (int point = 0; point < POLICY_AHEAD_POINTS; point++) {
        static const float ahead_s[] = POLICY_AHEAD_S;
        const float s = ahead_s[point];
        reference.ahead_w[point] =
            (policy_vec3){x.position + x.velocity * s, y.position + y.velocity * s, z.position + z.velocity * s};
    }
    follow_heading(setpoint, dt_s);
}

static void start(const state_t *state)
{
    reference = (policy_reference){
        .position_w = {state->position.x, state->position.y, state->position.z},
        .velocity_w = {state->velocity.x, state->velocity.y, state->velocity.z},
    };
    heading_rad = yaw_of(&state->attitudeQuaternion);
    setpoint_age_s = 0;
    cause = ended = gave_up = takeovers = 0;
    policy_start(&law, reference.position_w);
#if !POLICY_PER_ROTOR /* a per-rotor actor's outputs keep the meaning in newtons that they were trained with */
    law.settings.vehicle.max_thrust_m_s2 *= THRUST_MAX / POLICY_ROTOR_THRUST_N;
    law.settings.vehicle.rotor_thrust_n = THRUST_MAX;
#endif
}

/* Gives NOT_ENDED, or why the law cannot go on. */
static uint8_t tick(const setpoint_t *setpoint, const sensorData_t *sensors, const state_t *state)
{
    const quaternion_t *q = &state->attitudeQuaternion;
    const Axis3f *gyro = &sensors->gyro, *acc = &sensors->acc;
    const policy_state sample = {
        .translation.position_w = {state->position.x, state->position.y, state->position.z},
        .translation.velocity_w = {state->velocity.x, state->velocity.y, state->velocity.z},
        .rotation.attitude = {q->w, q->x, q->y, q->z},
        .rotation.rates_b = {gyro->x * RADIANS_PER_DEGREE, gyro->y * RADIANS_PER_DEGREE, gyro->z * RADIANS_PER_DEGREE},
        .rotation.specific_force_b = {acc->x * GRAVITY, acc->y * GRAVITY, acc->z * GRAVITY},
    };
    const policy_status *status = &law.memory.status;
    const uint64_t last_us = tick_started_us;

    tick_started_us = usecTimestamp();
    const float dt_s = pilot == PILOT_STOCK ? 0.0f : (float)(uint32_t)(tick_started_us - last_us) * 1e-6f;
    if (pilot == PILOT_STOCK) start(state);
    follow(setpoint, state, fminf(dt_s, 0.02f));
    /* The guard lets the vehicle sink by its envelope's height. */
    if (reference.position_w.z < law.settings.rules.actor.height_m + CLEARANCE_M) return TOO_LOW;
    const bool ok = policy_track(&law, &sample, &reference, dt_s, is_late);
    if (law.memory.setpoint.held) return OTHER_MODE; /* it was not finite, or could not be real */

    pilot = status->cause == POLICY_FAULT_NONE ? PILOT_ACTOR : PILOT_FALLBACK;
    if (pilot == PILOT_FALLBACK) cause = status->cause;
    if ((uint16_t)status->takeovers != takeovers) DEBUG_PRINT("Fallback PID: %s\n", policy_fault_text(cause));
    takeovers = (uint16_t)status->takeovers;
    gave_up = status->abort;
    return ok ? NOT_ENDED : GAVE_UP;
}

/* A stop, sticks that give an attitude, and the supervisor's levelling out each disable an axis. */
static uint8_t objection(const setpoint_t *setpoint, const state_t *state)
{
    const float yaw_rate_rad_s = setpoint->mode.yaw == modeVelocity ? setpoint->attitudeRate.yaw * RADIANS_PER_DEGREE : 0;

    if (!engage) return SWITCHED_OFF;
    if (!is_sound) return FAILED_TEST;
    if (setpoint->mode.x == modeDisable || setpoint->mode.y == modeDisable || setpoint->mode.z == modeDisable) {
        return OTHER_MODE;
    }
    if (state->position.z < CLEARANCE_M) return TOO_LOW;
    return fabsf(yaw_rate_rad_s) > most_yaw_rate_rad_s() ? TURN_TOO_FAST : NOT_ENDED;
}

static void hand_back(control_t *control, const setpoint_t *setpoint, const sensorData_t *sensors, const state_t *state)
{
    setpoint_t first = *setpoint;

    /* The stock PID integrates a yaw rate from the heading that it last had, and would swing back to that. */
    if (first.mode.yaw == modeVelocity) first.mode.yaw = modeAbs, first.attitude.yaw = state->attitude.yaw;
    /* Its position loop is left as it was, since that holds the trim for hover. */
    attitudeControllerResetAllPID(state->attitude.roll, state->attitude.pitch, state->attitude.yaw);
    /* Its outputs share memory with our forces, and it writes them all only on a step such as 0. */
    controllerPid(control, &first, sensors, state, 0);
    pilot = PILOT_STOCK;
}

static bool forces_reach_the_motors(void)
{
    const control_t half = {.controlMode = controlModeForce, .normalizedForces = {0.5f, 0.5f, 0.5f, 0.5f}};
    motors_thrust_uncapped_t thrust = {0};

    powerDistribution(&half, &thrust);
    return thrust.list[0] == UINT16_MAX / 2;
}

void controllerOutOfTreeInit(void)
{
    controllerPidInit();
    policy_start(&law, (policy_vec3){0, 0, 0});
    engage = 0;
    pilot = PILOT_STOCK;
    /* Here, since the firmware tests only the controller that it boots with. */
    is_sound = forces_reach_the_motors();
#if POLICY_HAS_ACTOR
    is_sound = is_sound && policy_self_test();
#endif
}

bool controllerOutOfTreeTest(void)
{
    return is_sound && controllerPidTest();
}

void controllerOutOfTree(control_t *control, const setpoint_t *setpoint, const sensorData_t *sensors,
                         const state_t *state, const stabilizerStep_t step)
{
    if (engage || pilot != PILOT_STOCK) {
        uint8_t ending = objection(setpoint, state);
        if (!ending && RATE_DO_EXECUTE(POLICY_RATE_HZ, step)) ending = tick(setpoint, sensors, state);
        if (ending) {
            /* Whatever ends the policy's flight clears the parameter, so that it never resumes by itself. */
            engage = 0;
            ended = ending;
            DEBUG_PRINT("Stock PID: %s\n", ending == GAVE_UP ? policy_abort_text(gave_up) : endings[ending]);
            if (pilot != PILOT_STOCK) {
                hand_back(control, setpoint, sensors, state);
                return;
            }
        }
    }
    if (pilot == PILOT_STOCK) {
        controllerPid(control, setpoint, sensors, state, step);
        return;
    }
    control->controlMode = controlModeForce;
    for (int motor = 0; motor < 4; motor++) {
        const float force_n = law.command.rotors[motor] * law.settings.vehicle.rotor_thrust_n;
        control->normalizedForces[motor] = fmaxf(force_n, 1.01f * THRUST_MIN) / THRUST_MAX; /* under it, a motor stops */
    }
}

PARAM_GROUP_START(flightrt)
PARAM_ADD(PARAM_UINT8, engage, &engage)
PARAM_GROUP_STOP(flightrt)

/* All but the first keep their values until the policy is next engaged. */
LOG_GROUP_START(flightrt)
LOG_ADD(LOG_UINT8, pilot, &pilot)
LOG_ADD(LOG_UINT8, cause, &cause)
LOG_ADD(LOG_UINT16, takeovers, &takeovers)
LOG_ADD(LOG_UINT8, ended, &ended)
LOG_ADD(LOG_UINT8, abort, &gave_up)
LOG_GROUP_STOP(flightrt)
