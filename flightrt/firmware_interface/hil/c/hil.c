/* Answers the host's requests, one at a time. hil_messages.h is generated from protocol.py, which describes them. */
#include <stddef.h>

#include "board.h"
#include "hil_messages.h"
#include "policy_test.h"

enum { END = 0xC0, ESCAPE = 0xDB, ESCAPED_END = 0xDC, ESCAPED_ESCAPE = 0xDD };

typedef struct {
    hil_header header;
    union {
        hil_identity identity;
        hil_start start;
        hil_tick tick;
        hil_answer answer;
    } body;
    uint32_t room_for_checksum;
} frame;

policy_controller controller;
static frame request, reply;
static size_t reply_size;
static uint32_t clock_hz, cutoff_cycles, started_at, delay_cycles, asked_at[2], times_asked;
static bool started;

static uint32_t crc32(const uint8_t *bytes, size_t size)
{
    uint32_t crc = ~0u;
    while (size--) {
        crc ^= *bytes++;
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320u : 0);
    }
    return ~crc;
}

/* Waits for an intact frame, and gives the size of its body. */
static size_t receive(void)
{
    uint8_t *const bytes = (uint8_t *)&request;
    for (;;) {
        size_t size = 0;
        bool escaped = false;
        for (uint8_t byte; (byte = board_read()) != END; escaped = byte == ESCAPE) {
            if (byte != ESCAPE && size++ < sizeof request) {
                bytes[size - 1] = !escaped ? byte : byte == ESCAPED_END ? END : ESCAPE;
            }
        }
        /* Four bytes of 0xFF, as from an unplugged line, clear the CRC, which then misses any run of zeros. */
        if (request.header.kind == -1) continue;
        /* The CRC of a message with its own CRC behind it is always this. */
        if (size >= sizeof(hil_header) + 4 && size <= sizeof request && crc32(bytes, size) == 0x2144DF1Cu) {
            return size - sizeof(hil_header) - 4;
        }
    }
}

static void write_escaped(const void *data, size_t size)
{
    for (const uint8_t *byte = data; size--; byte++) {
        if (*byte == END || *byte == ESCAPE) board_write(ESCAPE);
        board_write(*byte == END ? ESCAPED_END : *byte == ESCAPE ? ESCAPED_ESCAPE : *byte);
    }
}

static void send(void)
{
    const uint32_t crc = crc32((const uint8_t *)&reply, sizeof(hil_header) + reply_size);
    board_write(END);
    write_escaped(&reply, sizeof(hil_header) + reply_size);
    write_escaped(&crc, sizeof crc);
    board_write(END);
}

/* At most half the counter's range, so that a wait cannot step over its end. NaN gives 0. */
static uint32_t cycles_in(float seconds)
{
    const float cycles = seconds * (float)clock_hz;
    return cycles >= 0x1p31f ? 1u << 31 : cycles > 0.0f ? (uint32_t)cycles : 0;
}

__attribute__((noinline)) void dawdle(void)
{
    for (const uint32_t since = board_cycles(); board_cycles() - since < delay_cycles;) {}
}

/* The law asks just before the network and just after it, which is also how the network is timed. */
static bool is_late(void)
{
    if (times_asked && delay_cycles) dawdle();
    asked_at[times_asked] = board_cycles();
    return asked_at[times_asked++] - started_at > cutoff_cycles;
}

static void tick(const hil_tick *tick, hil_answer *answer)
{
    delay_cycles = cycles_in(tick->delay_s);
    times_asked = 0;
    started_at = board_cycles();
    policy_step(&controller, &tick->state, tick->dt_s, is_late);
    answer->tick_cycles = (float)(board_cycles() - started_at);
    answer->network_cycles = times_asked == 2 ? (float)(asked_at[1] - asked_at[0]) : 0.0f;
    answer->command = controller.command;
    answer->verdict = controller.exchange.verdict;
    answer->cause = controller.memory.status.cause;
    for (int i = 0; i < POLICY_ACTION_SIZE; i++) answer->action[i] = controller.exchange.action[i];
}

int main(void)
{
    static const float fingerprint[] = HIL_FINGERPRINT;

    clock_hz = board_start();
    const bool self_test_passed = policy_self_test();
    for (;;) {
        const size_t size = receive();
        const int32_t kind = request.header.kind;
        /* A tick that comes again has lost its reply, and must not run twice. */
        if (kind == HIL_TICK && reply.header.kind == HIL_TICK && request.header.sequence == reply.header.sequence) {
            send();
            continue;
        }
        reply.header = request.header;
        reply_size = 0;
        if (kind == HIL_HELLO) {
            hil_identity *const identity = &reply.body.identity;
            for (size_t i = 0; i < sizeof fingerprint / sizeof *fingerprint; i++) identity->fingerprint[i] = fingerprint[i];
            identity->clock_hz = (float)clock_hz;
            identity->chip = (float)(board_chip() & 0xFFF);
            identity->self_test_passed = self_test_passed;
            reply_size = sizeof *identity;
        } else if (kind == HIL_START && size == sizeof(hil_start)) {
            policy_start(&controller, request.body.start.settings.target_w);
            controller.settings = request.body.start.settings;
            controller.command = request.body.start.command;
#if POLICY_HAS_PATH
            policy_start_path(&controller, (policy_vec3){0.0f, 0.0f, 0.0f});
#endif
            cutoff_cycles = cycles_in(request.body.start.cutoff_s);
            started = true;
        } else if (kind == HIL_TICK && size == sizeof(hil_tick) && started) {
            tick(&request.body.tick, &reply.body.answer);
            reply_size = sizeof(hil_answer);
        } else {
            reply.header.kind = HIL_NOT_STARTED;
        }
        send();
    }
}
