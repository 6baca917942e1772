
/* The trajectory. Its two long functions are traced as those above are. */
enum { WINDOW = ${window}, LAST_ROW = ${last_row} };

/* A knot for every ${knot_ms} ms. The last WINDOW of them are at rest. */
static const ${name}_knot knots[LAST_ROW + WINDOW] = {
${knots}
};

static const ${name}_follower at_start = {
${follower}
};

${routines}
/* It never reads outside the table, whatever has become of the row. */
#ifdef __GNUC__
__attribute__((noinline)) /* so that its time can be told apart */
#endif
void ${name}_read_path(${name}_controller *controller)
{
    const float row = controller->follower.row;
    const ${name}_knot *const first = &knots[row >= 0.0f && row <= (float)LAST_ROW ? (int32_t)row : LAST_ROW];
    const ${name}_vec3 origin_w = controller->origin_w;

    for (int i = 0; i < WINDOW; i++) { /* member by member, since a small memcpy may go a byte at a time */
        ${name}_knot *const knot = &controller->window.knots[i];
${copies}
    }
}

static bool steer_by_path(${name}_controller *controller, bool is_overridden)
{
    const ${name}_settings *const settings = &controller->settings;
    ${name}_follower *const follower = &controller->follower;

    if (!controller->is_on_path) return false;
    if (is_overridden) { /* it will go on from rest, and from wherever the firmware's reference has led */
        follower->is_anchored = false;
        follower->ramp = 0.0f;
        return false;
    }
    ${name}_advance_path(settings, &controller->memory, &controller->exchange, follower);
    ${name}_read_path(controller);
    ${name}_follow_path(settings, &controller->memory, &controller->exchange, follower, &controller->window,
        &controller->progress, &controller->reference);
    return true;
}

${name}_path_stage ${name}_get_path_stage(const ${name}_controller *controller)
{
    const ${name}_follower *const follower = &controller->follower;

    if (!controller->is_on_path) return ${NAME}_PATH_OFF;
    if (follower->row >= follower->last_row) return ${NAME}_PATH_DONE;
    if (controller->settings.route.halted && follower->ramp <= 0.0f) return ${NAME}_PATH_HALTED;
    return follower->is_waiting ? ${NAME}_PATH_APPROACHING : ${NAME}_PATH_FLYING;
}

static bool is_real(float metres)
{
    return metres >= -${reach_m} && metres <= ${reach_m};
}

bool ${name}_start_path(${name}_controller *controller, ${name}_vec3 origin_w)
{
    if (!(is_real(origin_w.x) && is_real(origin_w.y) && is_real(origin_w.z))) return false;
    if (${name}_get_path_stage(controller) == ${NAME}_PATH_FLYING) return false;
    controller->follower = at_start;
    controller->origin_w = origin_w;
    controller->is_on_path = true;
    controller->settings.route.halted = false;
    return true;
}

bool ${name}_leave_path(${name}_controller *controller, ${name}_vec3 target_w)
{
    if (${name}_get_path_stage(controller) == ${NAME}_PATH_FLYING) return false;
    controller->is_on_path = false;
    controller->settings.target_w = target_w;
    controller->settings.route.halted = false;
    return true;
}
