
/* The trajectory that is compiled in. Its name is text for a log. */
#define ${NAME}_PATH_NAME ${title}
#define ${NAME}_PATH_DURATION_S ${duration_s}
/* From the origin: its first and last places, and the corners of the box that it stays in. */
#define ${NAME}_PATH_START ${start}
#define ${NAME}_PATH_END ${end}
#define ${NAME}_PATH_LOW ${low}
#define ${NAME}_PATH_HIGH ${high}

typedef enum {
    ${NAME}_PATH_OFF,         /* settings.target_w and settings.route steer */
    ${NAME}_PATH_APPROACHING, /* on the way to its start */
    ${NAME}_PATH_FLYING,      /* which includes slowing for a halt */
    ${NAME}_PATH_HALTED,      /* at rest short of its end, for as long as settings.route.halted is set */
    ${NAME}_PATH_DONE         /* holding its last point */
} ${name}_path_stage;

/* Call this between ticks, after ${name}_start. The vehicle goes to the path's start at up to 0.8 m/s, flies the
 * path, and holds its last point. origin_w is added to each of its places, and its axes are the world's.
 * Set settings.route.halted to come to rest along the path, and clear it to go on.
 *
 * Returns false, and changes nothing, if origin_w is no real place or the vehicle is under way on the path.
 */
bool ${name}_start_path(${name}_controller *controller, ${name}_vec3 origin_w);

/* This tells of the set-point. How far the vehicle is from that is for the guard to judge. */
${name}_path_stage ${name}_get_path_stage(const ${name}_controller *controller);

/* Go to target_w instead. Returns false, and changes nothing, while the stage is FLYING: halt first. */
bool ${name}_leave_path(${name}_controller *controller, ${name}_vec3 target_w);
