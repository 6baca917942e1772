// A stand-in for as much of PX4 as the example uses. The vehicle sinks and drifts north, and then its position stops.
#include <cassert>
#include <cstdint>
#include <vector>

using hrt_abstime = uint64_t;
static hrt_abstime now_us = 1000;
static hrt_abstime hrt_absolute_time() { return now_us; }
static hrt_abstime hrt_elapsed_time(const hrt_abstime *since) { return now_us - *since; }
static void px4_usleep(hrt_abstime us) { now_us += us; }
enum { PX4_CUSTOM_SUB_MODE_AUTO_LOITER = 3, PX4_CUSTOM_MAIN_MODE_AUTO = 4 };

struct Message { hrt_abstime timestamp = now_us; };
struct offboard_control_mode_s : Message { bool body_rate; };
struct vehicle_acceleration_s : Message { float xyz[3] = {0, 0, -9.81f}; };
struct vehicle_angular_velocity_s : Message { float xyz[3] = {}; };
struct vehicle_attitude_s : Message { float q[4] = {1}; uint8_t quat_reset_counter = 0; };
struct vehicle_rates_setpoint_s : Message { float roll, pitch, yaw, thrust_body[3]; };
struct vehicle_command_s : Message {
	enum { VEHICLE_CMD_DO_SET_MODE = 176 };
	int command, source_system, target_system, source_component, target_component;
	float param1, param2, param3;
};
struct vehicle_status_s : Message {
	enum { ARMING_STATE_ARMED = 2, NAVIGATION_STATE_OFFBOARD = 14 };
	int nav_state = now_us < 100000 ? 2 : 14, arming_state = 2, system_id = 1, component_id = 1;
};
struct vehicle_local_position_s {
	hrt_abstime timestamp = now_us < 500000 ? now_us : 500000;
	float x = now_us < 300000 ? 0 : 0.1f, y = 0, z = now_us < 300000 ? -3 : -2.9f, vx = 0, vy = 0, vz = 0;
	uint8_t xy_reset_counter = 0, z_reset_counter = 0, vxy_reset_counter = 0, vz_reset_counter = 0;
	bool xy_valid = true, z_valid = true, v_xy_valid = true, v_z_valid = true;
};

#define ORB_ID(topic)
template<class T> std::vector<T> published;
namespace uORB
{
template<class T> struct Publication { void publish(const T &message) { published<T>.push_back(message); } };
template<class T> class SubscriptionData
{
	T latest;
public:
	void update() { latest = T(); }
	const T &get() const { return latest; }
};
}

#include "px4_task.cpp"

int main()
{
	assert(fly_policy() == 1 && now_us > 595000 && now_us < 605000);
	const auto &setpoints = published<vehicle_rates_setpoint_s>;
	assert(setpoints.size() > 245 && setpoints.size() < 255);
	const auto before = setpoints[99], after = setpoints[100];
	assert(after.thrust_body[2] < before.thrust_body[2] && before.thrust_body[2] < 0 && after.pitch > before.pitch);
	assert(published<vehicle_command_s>.size() == 1 && published<vehicle_command_s>[0].param3 == 3);
}
