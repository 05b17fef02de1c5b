#include "hapticsim_device.h"

#include <string.h>

enum { HELLO = 0x01, COMMAND = 0x02, POLL = 0x03, INFO = 0x81, STATE = 0x82 };
enum { HEAD_SIZE = 3, CRC_SIZE = 4, TRIPPED = 1 };

/* A reply is built where it will be sent from: after the opening zero and the first COBS byte. */
typedef struct {
    uint8_t bytes[2 + HEAD_SIZE + 6 + 4 * HS_MAX_MOTORS + CRC_SIZE + 1];
    size_t size;
} reply;

/* As in zlib and Ethernet. */
static uint32_t crc32_of(const uint8_t *data, size_t size) {
    uint32_t crc = 0xFFFFFFFFu;
    for (size_t i = 0; i < size; i++) {
        crc ^= data[i];
        for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1u ? 0xEDB88320u : 0u);
    }
    return ~crc;
}

static uint32_t get(const uint8_t *data, int size) {
    uint32_t value = 0;
    while (size--) value = value << 8 | data[size];
    return value;
}

static void put(reply *out, uint32_t value, int size) {
    for (; size--; value >>= 8) out->bytes[out->size++] = (uint8_t)value;
}

static void begin(reply *out, uint8_t type, const uint8_t *request) {
    out->size = 0;
    put(out, 0, 2);
    put(out, type, 1);
    put(out, get(request + 1, 2), 2);
}

static void finish(const hs_device *device, reply *out) {
    put(out, crc32_of(out->bytes + 2, out->size - 2), CRC_SIZE);
    /* COBS: each zero becomes the distance to the next one. */
    size_t next = out->size;
    for (size_t i = out->size - 1; i > 0; i--) {
        if (out->bytes[i] == 0) {
            out->bytes[i] = (uint8_t)(next - i);
            next = i;
        }
    }
    put(out, 0, 1);
    device->board.send(out->bytes, out->size);
}

static void motors_off(hs_device *device) {
    for (uint8_t motor = 0; motor < device->board.motors; motor++) device->board.drive(motor, 0);
    device->driving = false;
}

static void command(hs_device *device, const uint8_t *values, uint32_t now_us) {
    const hs_board *board = &device->board;
    bool any = false;
    for (int i = 0; i < 2 * board->motors; i++) any = any || values[i] != 0;
    device->commanded_us = now_us;
    /* A host that wakes from a stall must not bring its old force straight back. */
    device->tripped = device->tripped && any;
    if (device->tripped) return;
    device->driving = any;
    for (uint8_t motor = 0; motor < board->motors; motor++) {
        int32_t value = (int32_t)get(values + 2 * motor, 2);
        if (value > INT16_MAX) value -= 65536;
        if (value > board->full_scale) value = board->full_scale;
        if (value < -board->full_scale) value = -board->full_scale;
        board->drive(motor, (int16_t)value);
    }
}

static void answer(hs_device *device, const uint8_t *message, size_t size, uint32_t now_us) {
    const hs_board *board = &device->board;
    reply out;
    if (message[0] == HELLO) {
        motors_off(device);
        device->tripped = false;
        begin(&out, INFO, message);
        put(&out, HS_VERSION, 1);
        put(&out, board->motors, 1);
        put(&out, board->buttons, 1);
        put(&out, (uint32_t)board->full_scale, 2);
        put(&out, board->watchdog_ms, 2);
        finish(device, &out);
        return;
    }
    if (message[0] == COMMAND && size == HEAD_SIZE + 2u * board->motors) {
        command(device, message + HEAD_SIZE, now_us);
    } else if (message[0] != POLL) {
        return;
    }
    begin(&out, STATE, message);
    put(&out, now_us, 4);
    put(&out, board->pressed(), 1);
    put(&out, device->tripped ? TRIPPED : 0, 1);
    for (uint8_t motor = 0; motor < board->motors; motor++) put(&out, (uint32_t)board->count(motor), 4);
    finish(device, &out);
}

/* Undoes COBS in place. The message then starts at the frame's second byte. */
static bool is_whole(uint8_t *frame, size_t size) {
    if (size < 1 + HEAD_SIZE + CRC_SIZE || size > HS_MAX_FRAME) return false;
    size_t at = 0;
    while (at < size) {
        uint8_t distance = frame[at];
        frame[at] = 0;
        at += distance;
    }
    return at == size && crc32_of(frame + 1, size - 1 - CRC_SIZE) == get(frame + size - CRC_SIZE, CRC_SIZE);
}

void hs_init(hs_device *device, const hs_board *board) {
    memset(device, 0, sizeof *device);
    device->board = *board;
    if (board->motors > HS_MAX_MOTORS) device->board.motors = HS_MAX_MOTORS;
    motors_off(device);
}

void hs_receive(hs_device *device, uint8_t byte, uint32_t now_us) {
    hs_watch(device, now_us);
    if (byte != 0) {
        if (device->size < HS_MAX_FRAME) device->frame[device->size] = byte;
        if (device->size <= HS_MAX_FRAME) device->size++;
        return;
    }
    size_t size = device->size;
    device->size = 0;
    if (is_whole(device->frame, size)) answer(device, device->frame + 1, size - 1 - CRC_SIZE, now_us);
}

void hs_watch(hs_device *device, uint32_t now_us) {
    if (device->driving && (uint32_t)(now_us - device->commanded_us) > (uint32_t)device->board.watchdog_ms * 1000u) {
        motors_off(device);
        device->tripped = true;
    }
}
