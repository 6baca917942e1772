// A PX4 module around the files that `flightrt compile --target pixhawk6c --airframe ...` writes.
// It has flown only in PX4's SITL program. docs/embedded.md says how to build it.
//
// Run `flightrt start`, hold position in the air, and select Offboard. The policy then holds that position, on thrust
// and body rates or, if POLICY_PER_ROTOR, on the motors. Any other mode takes the vehicle back. When the law gives up,
// the task asks for Hold, and flies on until PX4 has changed mode. On `flightrt stop` it first waits for calm.
//
// THR_MDL_FAC must match the rotors, since thrust is sent as a share of full thrust. If PX4 refuses Hold, its
// offboard-loss failsafe takes the vehicle, so set COM_OF_LOSS_T and COM_OBL_RC_ACT as docs/autopilots.md does.
#include <commander/px4_custom_mode.h>
#include <drivers/drv_hrt.h>
#include <parameters/param.h>
#include <px4_platform_common/atomic.h>
#include <px4_platform_common/log.h>
#include <px4_platform_common/posix.h>
#include <px4_platform_common/tasks.h>
#include <uORB/Publication.hpp>
#include <uORB/Subscription.hpp>
#include <uORB/topics/actuator_motors.h>
#include <uORB/topics/home_position.h>
#include <uORB/topics/offboard_control_mode.h>
#include <uORB/topics/vehicle_acceleration.h>
#include <uORB/topics/vehicle_angular_velocity.h>
#include <uORB/topics/vehicle_attitude.h>
#include <uORB/topics/vehicle_command.h>
#include <uORB/topics/vehicle_land_detected.h>
#include <uORB/topics/vehicle_local_position.h>
#include <uORB/topics/vehicle_rates_setpoint.h>
#include <uORB/topics/vehicle_status.h>
#include <uORB/topics/vehicle_thrust_setpoint.h>

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "policy_law.h"
#if POLICY_HAS_ACTOR
#include "policy_test.h"
#endif

static_assert(POLICY_ROTORS <= actuator_motors_s::NUM_CONTROLS, "PX4 drives fewer motors than this airframe has");

static constexpr hrt_abstime PERIOD_US = 1000000 / POLICY_RATE_HZ;
static constexpr hrt_abstime HOLD_ANSWERED_US = 100000;
static constexpr hrt_abstime CALM_US = 80000, MOST_CALMING_US = 4000000;
static constexpr float CLEARANCE_M = 0.5f; // under the lowest that the guard lets the vehicle sink to
static constexpr float CALM_M_S = 0.3f, STEADY_M_S = 0.07f, CALM_RAD_S = 0.6f;
static constexpr float LULL_RAD = 0.21f, LULL_RAD_S = 0.14f, CALMING_LEAN = 0.8f;
static constexpr float ATTITUDE_GAP_S = 0.02f; // the attitude comes less often than the gyro

static policy_controller law;
static hrt_abstime tick_started;
static int rotor_of_motor[POLICY_ROTORS];
static px4::atomic_bool is_running{false}, must_stop{false};

// Static, since destroying one would withdraw its topic from PX4's own controllers, which then lose the vehicle.
template<class Message> static void publish(const orb_metadata *topic, const Message &message)
{
	static uORB::Publication<Message> publication{topic};
	publication.publish(message);
}

static bool is_late() { return hrt_elapsed_time(&tick_started) > POLICY_CUTOFF_US; }

// North-east-down to north-west-up, and forward-right-down to forward-left-up. Each is its own inverse.
static policy_vec3 flipped(float x, float y, float z) { return {x, -y, -z}; }

static float age_s(hrt_abstime stamp) { return static_cast<int64_t>(tick_started - stamp) * 1e-6f; }

static float rotor_parameter(int motor, const char *key)
{
	char name[24];
	float value = NAN;
	snprintf(name, sizeof name, "CA_ROTOR%d_%s", motor, key);
	param_get(param_find(name), &value);
	return value;
}

// PX4 numbers its motors in an order of its own, so each is known by its bearing and its spin.
static bool match_motors()
{
	const struct { float forward, left, spin; } places[] = POLICY_ROTOR_PLACES;
	int32_t count = 0, reversible = 0;
	param_get(param_find("CA_ROTOR_COUNT"), &count);
	param_get(param_find("CA_R_REV"), &reversible);

	if (count != POLICY_ROTORS || reversible) {
		PX4_ERR("CA_ROTOR_COUNT must be %d, and CA_R_REV 0", POLICY_ROTORS);
		return false;
	}

	bool is_taken[POLICY_ROTORS] {};

	for (int motor = 0; motor < POLICY_ROTORS; motor++) {
		const float forward = rotor_parameter(motor, "PX"), left = -rotor_parameter(motor, "PY");
		const float spin = rotor_parameter(motor, "KM");
		float best_cosine = 0.94f; // within 20 degrees
		int best = -1;

		for (int rotor = 0; rotor < POLICY_ROTORS; rotor++) {
			const auto &place = places[rotor];
			const float cosine = (forward * place.forward + left * place.left)
					     / (hypotf(forward, left) * hypotf(place.forward, place.left));

			if (spin * place.spin > 0 && cosine > best_cosine) { best_cosine = cosine, best = rotor; }
		}

		if (best < 0 || is_taken[best]) {
			PX4_ERR("No rotor of the airframe has the place and spin of CA_ROTOR%d", motor);
			return false;
		}

		is_taken[best] = true, rotor_of_motor[motor] = best;
	}

	return true;
}

// PX4 allows Offboard for as long as this is recent.
static void offer_offboard(hrt_abstime stamp)
{
	offboard_control_mode_s mode{};
	mode.timestamp = stamp;
	mode.body_rate = !POLICY_PER_ROTOR, mode.direct_actuator = POLICY_PER_ROTOR;
	publish(ORB_ID(offboard_control_mode), mode);
}

static void withdraw_offboard() { offer_offboard(1); }

static void send_rates(float thrust_m_s2, policy_vec3 rates_b)
{
	const policy_vec3 wanted = flipped(rates_b.x, rates_b.y, rates_b.z);
	vehicle_rates_setpoint_s setpoint{};
	setpoint.timestamp = hrt_absolute_time();
	setpoint.roll = wanted.x, setpoint.pitch = wanted.y, setpoint.yaw = wanted.z;
	setpoint.thrust_body[2] = -thrust_m_s2 / law.settings.vehicle.max_thrust_m_s2;
	publish(ORB_ID(vehicle_rates_setpoint), setpoint);
}

static void send_motors(hrt_abstime sampled)
{
	actuator_motors_s motors{};
	motors.timestamp = hrt_absolute_time(), motors.timestamp_sample = sampled;

	for (int motor = 0; motor < actuator_motors_s::NUM_CONTROLS; motor++) {
		motors.control[motor] = motor < POLICY_ROTORS ? law.command.rotors[rotor_of_motor[motor]] : NAN;
	}

	publish(ORB_ID(actuator_motors), motors);

	// The land detector would otherwise go by the last thrust of PX4's own controller.
	vehicle_thrust_setpoint_s thrust{};
	thrust.timestamp = motors.timestamp, thrust.timestamp_sample = sampled;
	thrust.xyz[2] = -law.command.thrust_m_s2 / law.settings.vehicle.max_thrust_m_s2;
	publish(ORB_ID(vehicle_thrust_setpoint), thrust);
}

static void ask_for_hold(const vehicle_status_s &status)
{
	vehicle_command_s command{};
	command.timestamp = hrt_absolute_time();
	command.command = vehicle_command_s::VEHICLE_CMD_DO_SET_MODE;
	command.param1 = 1, command.param2 = PX4_CUSTOM_MAIN_MODE_AUTO, command.param3 = PX4_CUSTOM_SUB_MODE_AUTO_LOITER;
	command.source_system = command.target_system = status.system_id;
	command.source_component = command.target_component = status.component_id;
	publish(ORB_ID(vehicle_command), command);
}

struct Topics {
	uORB::SubscriptionData<vehicle_status_s> status{ORB_ID(vehicle_status)};
	uORB::SubscriptionData<vehicle_land_detected_s> land{ORB_ID(vehicle_land_detected)};
	uORB::SubscriptionData<home_position_s> home{ORB_ID(home_position)};
	uORB::SubscriptionData<vehicle_local_position_s> position{ORB_ID(vehicle_local_position)};
	uORB::SubscriptionData<vehicle_attitude_s> attitude{ORB_ID(vehicle_attitude)};
	uORB::SubscriptionData<vehicle_acceleration_s> acceleration{ORB_ID(vehicle_acceleration)};
	vehicle_angular_velocity_s rates{};
	px4_pollfd_struct_t gyro{};

	Topics() { gyro.fd = orb_subscribe(ORB_ID(vehicle_angular_velocity)), gyro.events = POLLIN; }
	~Topics() { orb_unsubscribe(gyro.fd); }

	// A tick starts on a sample of the gyro, as PX4's own rate loop does, or after 20 ms without one.
	void wait_for_tick()
	{
		while (px4_poll(&gyro, 1, 20) > 0) {
			orb_copy(ORB_ID(vehicle_angular_velocity), gyro.fd, &rates);

			if (hrt_elapsed_time(&tick_started) >= PERIOD_US * 3 / 4) { break; }
		}

		status.update(), land.update(), home.update(), position.update(), attitude.update(), acceleration.update();
		tick_started = hrt_absolute_time();
	}

	bool is_ours()
	{
		return status.get().nav_state == vehicle_status_s::NAVIGATION_STATE_OFFBOARD
		       && status.get().arming_state == vehicle_status_s::ARMING_STATE_ARMED;
	}

	bool has_position()
	{
		const vehicle_local_position_s &p = position.get();
		return p.xy_valid && p.z_valid && p.v_xy_valid && p.v_z_valid;
	}

	bool is_aloft()
	{
		const vehicle_local_position_s &p = position.get();
		const float height_m = p.dist_bottom_valid ? p.dist_bottom : (home.get().valid_lpos ? home.get().z : 0) - p.z;
		return !land.get().landed && has_position() && height_m > law.settings.rules.actor.height_m + CLEARANCE_M;
	}

	unsigned resets()
	{
		const vehicle_local_position_s &p = position.get();
		return p.xy_reset_counter + p.z_reset_counter + p.vxy_reset_counter + p.vz_reset_counter
		       + attitude.get().quat_reset_counter;
	}

	policy_state state()
	{
		const vehicle_local_position_s &p = position.get();
		const float *q = attitude.get().q, *w = rates.xyz, *a = acceleration.get().xyz;
		policy_state sample{};
		sample.translation = {flipped(p.x, p.y, p.z), flipped(p.vx, p.vy, p.vz), age_s(p.timestamp)};
		sample.rotation.attitude = {q[0], q[1], -q[2], -q[3]};
		sample.rotation.rates_b = flipped(w[0], w[1], w[2]);
		sample.rotation.specific_force_b = flipped(a[0], a[1], a[2]);
		sample.rotation.age_s = fmaxf(age_s(rates.timestamp), age_s(attitude.get().timestamp) - ATTITUDE_GAP_S);
		return sample;
	}
};

static float length(policy_vec3 v) { return sqrtf(v.x * v.x + v.y * v.y + v.z * v.z); }

// Hold starts from whatever motion it finds, and knows nothing of the wind. So the PID first brings the vehicle to
// rest, and waits, less and less particularly, for a lull in which it hardly leans.
struct Calming {
	policy_gains gains = law.settings.gains;
	hrt_abstime began = 0, calm_since = 0;
	policy_vec3 calm_velocity{};

	// Call it on each tick, from the first on which the flight is to end.
	bool is_over()
	{
		if (!began) { began = calm_since = tick_started; }

		law.memory.status.latched = true;
		law.settings.gains.position_per_s = 0.5f * gains.position_per_s;
		law.settings.gains.velocity_per_s = 0.6f * gains.velocity_per_s;
		law.settings.gains.max_lean = fminf(gains.max_lean, CALMING_LEAN);

		const policy_present &now = law.memory.estimate.now;
		const policy_vec3 v = now.velocity_w;
		const float change_m_s = length({v.x - calm_velocity.x, v.y - calm_velocity.y, v.z - calm_velocity.z});

		if (length(v) > CALM_M_S || change_m_s > STEADY_M_S || length(now.rates_b) > CALM_RAD_S) {
			calm_since = tick_started, calm_velocity = v;
		}

		const policy_quat &q = now.attitude;
		const bool is_lull = 1 - 2 * (q.x * q.x + q.y * q.y) > cosf(LULL_RAD + LULL_RAD_S * age_s(began));
		return (is_lull && tick_started - calm_since >= CALM_US) || tick_started - began >= MOST_CALMING_US;
	}
};

// From the first tick in Offboard until PX4 has left it. Gives false if the law gave up.
static bool fly(Topics &topics)
{
	const policy_status &status = law.memory.status;
	hrt_abstime last = 0, leaving_since = 0;
	unsigned known_resets = 0, takeovers = 0;
	bool failed = false;
	Calming calming;

	for (; topics.is_ours(); last = tick_started, topics.wait_for_tick()) {
		const policy_state state = topics.state();
		// A jump in the estimate is no movement, so the law starts again from here. It keeps its record of the actor.
		const bool starts = !last || topics.resets() != known_resets;
		known_resets = topics.resets();

		if (starts) {
			const policy_status record = status;
			policy_start(&law, state.translation.position_w);

			if (last) { law.memory.status = record; }
		}

		const bool ok = policy_step(&law, &state, starts ? 0.f : age_s(last), is_late);
		const char *failure = !ok ? policy_abort_text(status.abort)
				      : !topics.has_position() ? "the position is not valid"
				      : !last && !topics.is_aloft() ? "too low" : nullptr;

		// Nothing else steadies a vehicle on direct motors, so the law's commands go out even once it has given up.
		if (POLICY_PER_ROTOR) {
			send_motors(topics.rates.timestamp_sample);

		} else if (failed || failure) {
			send_rates(9.81f, {});

		} else {
			send_rates(law.command.thrust_m_s2, law.command.rates_b);
		}

		if (!leaving_since && (failure || (must_stop.load() && calming.is_over()))) {
			ask_for_hold(topics.status.get());
			leaving_since = tick_started, failed = failure != nullptr;
			PX4_WARN("Asking for Hold: %s", failed ? failure : "stopped");
		}

		if (failed) { law.memory.status.latched = true; }

		if (leaving_since && tick_started - leaving_since > HOLD_ANSWERED_US) {
			withdraw_offboard(); // which sets off the failsafe at once

		} else {
			offer_offboard(tick_started);
		}

		if (static_cast<unsigned>(status.takeovers) != takeovers) {
			takeovers = static_cast<unsigned>(status.takeovers);
			PX4_WARN("Fallback PID: %s", policy_fault_text(status.cause));
		}
	}

	PX4_INFO("PX4 has the vehicle back, after %u take-overs by the fallback PID", takeovers);
	return !failed;
}

// One flight, after which it returns for good, since PX4 could otherwise go back to Offboard by itself.
int fly_policy()
{
#if POLICY_HAS_ACTOR

	if (!policy_self_test()) {
		PX4_ERR("The network failed its self-test");
		return 1;
	}

#endif

	if (POLICY_PER_ROTOR && !match_motors()) { return 1; }

	Topics topics;
	policy_start(&law, {});
	hrt_abstime offered = 0;
	bool ok = true;

	while (!must_stop.load() || offered) {
		topics.wait_for_tick();

		// Offboard that this task has not just offered is another program's.
		if (offered && topics.is_ours()) {
			ok = fly(topics);
			break;
		}

		if (!topics.is_ours() && topics.is_aloft() && !must_stop.load()) {
			offer_offboard(offered = tick_started);

		} else if (offered) {
			withdraw_offboard();

			// PX4 may grant the mode until it has seen that.
			if (tick_started - offered > 3 * HOLD_ANSWERED_US) { offered = 0; }
		}
	}

	if (offered) { withdraw_offboard(); }

	return ok ? 0 : 1;
}

static int run_task(int, char *[])
{
	const int result = fly_policy();
	is_running.store(false);
	return result;
}

extern "C" __EXPORT int flightrt_main(int argc, char *argv[]);

int flightrt_main(int argc, char *argv[])
{
	const char *verb = argc == 2 ? argv[1] : "";

	if (!strcmp(verb, "start") && !is_running.load()) {
		must_stop.store(false), is_running.store(true);
		const bool has_started = px4_task_spawn_cmd("flightrt", SCHED_DEFAULT, SCHED_PRIORITY_ATTITUDE_CONTROL,
					 PX4_STACK_ADJUSTED(4096), run_task, nullptr) >= 0;

		if (!has_started) { is_running.store(false); }

		return has_started ? 0 : 1;
	}

	if (!strcmp(verb, "stop")) {
		must_stop.store(true);
		return 0;
	}

	PX4_INFO("flightrt {start|stop|status}: it is %s", is_running.load() ? "running" : "not running");
	return !strcmp(verb, "status") && is_running.load() ? 0 : 1;
}
