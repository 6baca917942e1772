"""Random faults in the simulator. benchmarks/test_faults.py flies a thousand such flights."""

from tests.faulty_flights import fly_with_faults


def test_random_faults_lose_no_flight_and_send_no_bad_command():
    flights = [fly_with_faults(seed, duration_s=4) for seed in range(40)]
    assert [flight for flight in flights if flight.loss or flight.bad_commands] == []
    assert sum(flight.spells for flight in flights) > 100 and sum(flight.failed_ticks for flight in flights) > 1000
