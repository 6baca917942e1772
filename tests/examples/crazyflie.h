/* A stand-in for as much of the Crazyflie's firmware as the example uses. The tests give its options with -D. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct { float x, y, z; } Axis3f;
typedef struct { float roll, pitch, yaw; } attitude_t;
typedef struct { float x, y, z, w; } quaternion_t;
typedef struct { Axis3f gyro, acc; } sensorData_t;
typedef struct { attitude_t attitude; quaternion_t attitudeQuaternion; Axis3f position, velocity; } state_t;
typedef enum { modeDisable, modeAbs, modeVelocity } stab_mode_t;
typedef struct {
    uint32_t timestamp;
    attitude_t attitude, attitudeRate;
    quaternion_t attitudeQuaternion;
    Axis3f position, velocity, acceleration, jerk;
    bool velocity_body;
    struct { stab_mode_t x, y, z, yaw, quat; } mode;
} setpoint_t;
typedef struct { float normalizedForces[4]; enum { controlModeLegacy, controlModeForce } controlMode; } control_t;
typedef struct { int32_t list[4]; } motors_thrust_uncapped_t;
typedef uint32_t stabilizerStep_t;

#define THRUST_MIN (THRUST_MAX / 9)
#define RATE_MAIN_LOOP 1000
#define RATE_DO_EXECUTE(rate, step) ((step) % (RATE_MAIN_LOOP / (rate)) == 0)
#define DEBUG_PRINT(...) (printf(DEBUG_MODULE ": " __VA_ARGS__), fflush(stdout))
#define PARAM_GROUP_START(group)
#define PARAM_GROUP_STOP(group)
#define PARAM_ADD(type, name, address) void *const param_##name = address;
#define LOG_GROUP_START(group)
#define LOG_GROUP_STOP(group)
#define LOG_ADD(type, name, address) void *const log_##name = address;

uint64_t usecTimestamp(void);
float stock_yaw_deg;

/* Its stock PID flies nothing. It only keeps a heading, which a yaw rate moves on from where it last was. */
static void controllerPidInit(void) {}
static bool controllerPidTest(void) { return true; }
static void attitudeControllerResetAllPID(float roll, float pitch, float yaw) {}
static void controllerPid(control_t *control, const setpoint_t *setpoint, const sensorData_t *sensors,
                          const state_t *state, stabilizerStep_t step)
{
    control->controlMode = controlModeLegacy;
    if (RATE_DO_EXECUTE(500, step) && setpoint->mode.yaw == modeAbs) stock_yaw_deg = setpoint->attitude.yaw;
}

static void powerDistribution(const control_t *control, motors_thrust_uncapped_t *thrust)
{
    for (int motor = 0; motor < 4; motor++) {
        if (control->controlMode == controlModeLegacy) thrust->list[motor] = CF_MASS * 9.81f / 4 / THRUST_MAX * UINT16_MAX;
#ifndef IGNORES_FORCES
        if (control->controlMode == controlModeForce) thrust->list[motor] = fminf(control->normalizedForces[motor], 1) * UINT16_MAX;
#endif
    }
}
