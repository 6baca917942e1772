/* A Crazyflie out-of-tree controller around the files that `flightrt compile --target crazyflie` writes.
 * It has never been flown. docs/embedded.md says how to build it.
 *
 * The stock PID takes off and lands. Setting the parameter flightrt.engage in flight hands the vehicle to the
 * policy, which then follows the position set-point.
 */
#include "attitude_controller.h"
#include "controller.h"
#include "controller_pid.h"
#include "param.h"
#include "policy_law.h"
#include "policy_test.h"
#include "usec_time.h"

#define RADIANS_PER_DEGREE 0.01745329f
#define GRAVITY 9.81f
#define LOWEST_M 0.7f /* the guard lets the vehicle sink 0.6 m */

_Static_assert(RATE_MAIN_LOOP % POLICY_RATE_HZ == 0, "Compile with a --rate that divides 1000, such as 500");
_Static_assert(POLICY_IS_QUAD_X, "List the airframe's rotors as the Crazyflie's motors 1 to 4");

static policy_controller law;
static uint8_t engage;
static bool flying;
static uint64_t tick_started_us;

static bool is_late(void)
{
    return usecTimestamp() - tick_started_us > POLICY_CUTOFF_US;
}

void controllerOutOfTreeInit(void)
{
    controllerPidInit();
    engage = flying = false;
}

bool controllerOutOfTreeTest(void)
{
    return policy_self_test();
}

void controllerOutOfTree(control_t *control, const setpoint_t *setpoint, const sensorData_t *sensors,
                         const state_t *state, const stabilizerStep_t step)
{
    const bool has_target = setpoint->mode.x == modeAbs && setpoint->mode.y == modeAbs && setpoint->mode.z == modeAbs;
    const policy_vec3 target = {setpoint->position.x, setpoint->position.y, setpoint->position.z};

    /* Whatever ends the policy's flight clears the parameter, so that it never resumes by itself. */
    engage = engage && has_target && target.z >= LOWEST_M && (flying || state->position.z >= LOWEST_M);
    if (engage && RATE_DO_EXECUTE(POLICY_RATE_HZ, step)) {
        const quaternion_t *q = &state->attitudeQuaternion;
        const Axis3f *gyro = &sensors->gyro, *acc = &sensors->acc;
        const policy_state sample = {
            .translation.position_w = {state->position.x, state->position.y, state->position.z},
            .translation.velocity_w = {state->velocity.x, state->velocity.y, state->velocity.z},
            .rotation.attitude = {q->w, q->x, q->y, q->z},
            .rotation.rates_b = {gyro->x * RADIANS_PER_DEGREE, gyro->y * RADIANS_PER_DEGREE, gyro->z * RADIANS_PER_DEGREE},
            .rotation.specific_force_b = {acc->x * GRAVITY, acc->y * GRAVITY, acc->z * GRAVITY},
        };
        const uint64_t last_us = tick_started_us;

        tick_started_us = usecTimestamp();
        if (!flying) policy_start(&law, target);
        law.settings.target_w = target;
        engage = policy_step(&law, &sample, flying ? (float)(uint32_t)(tick_started_us - last_us) * 1e-6f : 0.0f, is_late);
        flying = true;
    }
    if (flying && !engage) {
        /* The stock PID writes its torques on every other step, and they share memory with our forces.
         * Its position loop is left as it was, since that holds the trim for hover. */
        flying = false;
        *control = (control_t){0};
        attitudeControllerResetAllPID(state->attitude.roll, state->attitude.pitch, state->attitude.yaw);
    }

    if (flying) {
        control->controlMode = controlModeForce;
        for (int motor = 0; motor < 4; motor++) control->normalizedForces[motor] = law.command.rotors[motor];
    } else {
        controllerPid(control, setpoint, sensors, state, step);
    }
}

PARAM_GROUP_START(flightrt)
PARAM_ADD(PARAM_UINT8, engage, &engage)
PARAM_GROUP_STOP(flightrt)
