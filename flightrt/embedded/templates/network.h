#include "${name}.h"

#if ${NAME}_OBSERVATION_SIZE != ${observation_size} || ${NAME}_ACTION_SIZE != ${action_size}
#error "${name}.h is another policy's. Take all the files from one run of flightrt compile."
#endif
