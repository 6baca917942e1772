/* A stand-in for as much of the Crazyflie's firmware as the example uses, and a flight that loses its position. */
#include <assert.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct { float x, y, z; } Axis3f;
typedef struct { float x, y, z, w; } quaternion_t;
typedef struct { Axis3f gyro, acc; } sensorData_t;
typedef struct { struct { float roll, pitch, yaw; } attitude; quaternion_t attitudeQuaternion; Axis3f position, velocity; } state_t;
typedef struct { Axis3f position; struct { enum { modeDisable, modeAbs } x, y, z; } mode; } setpoint_t;
typedef struct { float normalizedForces[4]; enum { controlModeLegacy, controlModeForce } controlMode; } control_t;
typedef uint32_t stabilizerStep_t;
#define RATE_MAIN_LOOP 1000
#define RATE_DO_EXECUTE(rate, step) ((step) % (RATE_MAIN_LOOP / (rate)) == 0)
#define PARAM_GROUP_START(group)
#define PARAM_GROUP_STOP(group)
#define PARAM_ADD(type, name, address) static uint8_t *const parameter = address;

static stabilizerStep_t now_ms;
static uint64_t usecTimestamp(void) { return now_ms * 1000ull; }
static void controllerPidInit(void) {}
static void attitudeControllerResetAllPID(float roll, float pitch, float yaw) { (void)roll, (void)pitch, (void)yaw; }
#define controllerPid(control, ...) ((control)->controlMode = controlModeLegacy)

#include "crazyflie_controller.c"

int main(void)
{
    const setpoint_t setpoint = {{0, 0, 1}, {modeAbs, modeAbs, modeAbs}};
    const sensorData_t sensors = {.acc.z = 1};
    state_t state = {.attitudeQuaternion.w = 1, .position.z = 1};
    control_t control = {0};

    controllerOutOfTreeInit();
    assert(controllerOutOfTreeTest());
    for (; now_ms < 1000; now_ms++) {
        if (now_ms == 100) *parameter = 1;
        state.position.x = now_ms >= 300 && now_ms < 500 ? NAN : 0;
        controllerOutOfTree(&control, &setpoint, &sensors, &state, now_ms);
        if (now_ms < 100 || now_ms > 410) assert(control.controlMode == controlModeLegacy && !*parameter);
        if (now_ms >= 100 && now_ms < 390) assert(control.controlMode == controlModeForce);
        for (int motor = 0; now_ms == 100 && motor < 4; motor++) assert(fabsf(control.normalizedForces[motor] - 0.76f) < 0.2f);
    }
}
