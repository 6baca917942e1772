/* Many of the emitted controllers behind one call. The caller owns all the memory. */
#include <stddef.h>

#include "policy_law.h"

const size_t controller_bytes = sizeof(policy_controller), state_bytes = sizeof(policy_state);

static bool never(void) { return false; }
static bool always(void) { return true; }

void start(int count, policy_controller *laws, float x, float y, float z)
{
    for (int i = 0; i < count; i++) policy_start(&laws[i], (policy_vec3){x, y, z});
}

/* An actor that is always late leaves the flying to the PID. */
void tick(int count, policy_controller *laws, const policy_state *states, float dt_s, bool pid_alone,
          float (*rotors)[POLICY_ROTORS], bool *lost, int32_t *takeovers)
{
    for (int i = 0; i < count; i++) {
        if (lost[i]) continue;
        policy_controller *const law = &laws[i];
        const bool actor_flew = !pid_alone && law->memory.status.cause == POLICY_FAULT_NONE;

        lost[i] = !policy_step(law, &states[i], dt_s, pid_alone ? always : never);
        takeovers[i] += actor_flew && law->memory.status.cause != POLICY_FAULT_NONE;
        for (int rotor = 0; rotor < POLICY_ROTORS; rotor++) rotors[i][rotor] = law->command.rotors[rotor];
    }
}
