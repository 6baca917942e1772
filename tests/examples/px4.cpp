// A stand-in for as much of PX4 as the example uses. The pilot selects Offboard at 0.1 s, the vehicle sinks and drifts
// at 0.3 s, and what happens at 0.5 s is the first argument.
#include <cassert>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <map>
#include <string>
#include <vector>

using hrt_abstime = uint64_t;
static hrt_abstime now_us = 1000;
static hrt_abstime hrt_absolute_time() { return now_us; }
static hrt_abstime hrt_elapsed_time(const hrt_abstime *since) { return now_us - *since; }
enum { PX4_CUSTOM_SUB_MODE_AUTO_LOITER = 3, PX4_CUSTOM_MAIN_MODE_AUTO = 4, POSITION = 2, HOLD = 4, FAILSAFE = 20 };

static std::string story;
static bool happened(const char *event) { return story == event && now_us >= 500000; }
static int mode = POSITION;
static hrt_abstime left_us;

struct Message { hrt_abstime timestamp = now_us, timestamp_sample = now_us; };
struct offboard_control_mode_s : Message { bool body_rate, direct_actuator; };
struct actuator_motors_s : Message { static constexpr int NUM_CONTROLS = 12; float control[NUM_CONTROLS]; };
struct home_position_s { bool valid_lpos = true; float z = story == "low" ? -2.5f : 0; };
struct vehicle_acceleration_s : Message { float xyz[3] = {0, 0, -9.81f}; };
struct vehicle_angular_velocity_s : Message { float xyz[3] = {}; };
struct vehicle_attitude_s : Message {
	float roll = happened("stop in a gust") && now_us < 800000 ? 0.2f : 0, q[4] = {sqrtf(1 - roll * roll), roll};
	uint8_t quat_reset_counter = 0;
};
struct vehicle_land_detected_s { bool landed = false; };
struct vehicle_rates_setpoint_s : Message { float roll, pitch, yaw, thrust_body[3]; };
struct vehicle_thrust_setpoint_s : Message { float xyz[3]; };
struct vehicle_command_s : Message {
	enum { VEHICLE_CMD_DO_SET_MODE = 176 };
	int command, source_system, target_system, source_component, target_component;
	float param1, param2, param3;
};
struct vehicle_status_s : Message {
	enum { ARMING_STATE_ARMED = 2, NAVIGATION_STATE_OFFBOARD = 14 };
	int nav_state = mode, arming_state = 2, system_id = 1, component_id = 1;
};
struct vehicle_local_position_s {
	hrt_abstime timestamp = happened("stale") ? 500000 : now_us;
	float vx = 0, vy = happened("stop adrift") ? 0.4f : 0, vz = 0, dist_bottom = 0;
	float x = now_us < 300000 ? 0 : 0.1f, y = x / 3 + 50 * happened("reset") + vy * (now_us * 1e-6f - 0.5f), z = x - 3;
	uint8_t xy_reset_counter = happened("reset"), z_reset_counter = 0, vxy_reset_counter = 0, vz_reset_counter = 0;
	bool xy_valid = !happened("invalid"), z_valid = true, v_xy_valid = true, v_z_valid = true, dist_bottom_valid = false;
};

// An X in PX4's own order: front right, back left, front left, back right.
static std::map<std::string, float> parameters = {
	{"CA_ROTOR_COUNT", 4}, {"CA_R_REV", 0},
	{"CA_ROTOR0_PX", 1}, {"CA_ROTOR0_PY", 1}, {"CA_ROTOR0_KM", 0.05f},
	{"CA_ROTOR1_PX", -1}, {"CA_ROTOR1_PY", -1}, {"CA_ROTOR1_KM", 0.05f},
	{"CA_ROTOR2_PX", 1}, {"CA_ROTOR2_PY", -1}, {"CA_ROTOR2_KM", -0.05f},
	{"CA_ROTOR3_PX", -1}, {"CA_ROTOR3_PY", 1}, {"CA_ROTOR3_KM", -0.05f},
};
#define param_find(name) parameters.at(name)
#define param_get(found, value) (*(value) = (found))

struct orb_metadata;
#define ORB_ID(topic) nullptr
template<class T> std::vector<T> published;
namespace uORB
{
template<class T> struct Publication {
	const orb_metadata *topic;
	void publish(const T &message) { published<T>.push_back(message); }
};
template<class T> struct SubscriptionData {
	const orb_metadata *topic;
	T latest;
	void update() { latest = T(); }
	const T &get() const { return latest; }
};
}
namespace px4
{
struct atomic_bool {
	bool value;
	bool load() const { return value; }
	void store(bool given) { value = given; }
};
}

struct px4_pollfd_struct_t { int fd, events; };
enum { POLLIN };
#define orb_subscribe(topic) 0
#define orb_unsubscribe(handle)
#define orb_copy(topic, handle, message) (*(message) = {})
#define PX4_INFO(...) (printf(__VA_ARGS__), puts(""))
#define PX4_WARN PX4_INFO
#define PX4_ERR PX4_INFO
#define __EXPORT
#define px4_task_spawn_cmd(name, scheduler, priority, stack, task, arguments) (task_result = task(0, arguments), 0)
static int task_result, px4_poll(px4_pollfd_struct_t *, int, int);

#include "px4_task.cpp"

static int shell(const char *verb)
{
	const char *words[] = {"flightrt", verb};
	return flightrt_main(2, const_cast<char **>(words));
}

// The gyro comes at 1 kHz. The commander answers in 20 ms, and refuses Hold without a position.
static int px4_poll(px4_pollfd_struct_t *, int, int)
{
	const auto &offers = published<offboard_control_mode_s>;
	const auto &commands = published<vehicle_command_s>;
	now_us += 1000;
	assert(now_us < 5000000);
	const bool is_offered = !offers.empty() && now_us - offers.back().timestamp < 200000;

	if (now_us == 100000 && (is_offered || story == "another's")) { mode = 14; }

	if (mode == 14 && !left_us && story != "another's") {
		if (!commands.empty() && now_us > commands[0].timestamp + 20000 && story != "invalid") { mode = HOLD; }

		if (!is_offered) { mode = FAILSAFE; }

		if (happened("pilot") || (happened("reset") && now_us == 1000000)) { mode = POSITION; }

		if (mode != 14) { left_us = now_us; }
	}

	if (now_us == (story.rfind("stop", 0) == 0 ? 500000 : 1500000)) { shell("stop"); }

	return 1;
}

int main(int, char *argv[])
{
	story = argv[1];

	if (story == "reversed") { parameters["CA_ROTOR2_KM"] = 0.05f; }

	if (story == "another's") { mode = 14; }

	assert(shell("start") == 0 && shell("status") == 1);
	const auto &rates = published<vehicle_rates_setpoint_s>;
	const auto &motors = published<actuator_motors_s>;
	const size_t sent = rates.size() + motors.size();
	printf("result %d, mode %d from %d ms, %zu commands\n", task_result, mode, int(left_us / 1000), published<vehicle_command_s>.size());

	if (!left_us) { return sent; }

	// One on each tick, right up to the change of mode and none after it.
	assert(sent == (left_us - 100000) / 2000 || sent == (left_us - 100000) / 2000 + 1);
	assert(published<offboard_control_mode_s>.back().timestamp == 1);
	assert(published<offboard_control_mode_s>[0].direct_actuator == POLICY_PER_ROTOR);

	if (POLICY_PER_ROTOR) {
		const float *last = motors.back().control, *rotors = law.command.rotors;
		assert(rates.empty() && published<vehicle_thrust_setpoint_s>.size() == sent && isnan(last[4]));
		assert(last[0] == rotors[0] && last[1] == rotors[2] && last[2] == rotors[3] && last[3] == rotors[1]);
		// It is north and east of its target, so the front right motor must lift more than the back left.
		assert(motors[101].control[0] > motors[101].control[1] + 0.01f);

	} else {
		const auto before = rates[99], after = rates[101];
		assert(after.thrust_body[2] < before.thrust_body[2] && before.thrust_body[2] < 0 && after.pitch > before.pitch);
	}
}
