/* The device's side of the hapticsim serial protocol, version 1, which docs/firmware.md defines.
 * Portable C99: no allocation, no clock and no hardware of its own. */
#ifndef HAPTICSIM_DEVICE_H
#define HAPTICSIM_DEVICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HS_VERSION 1
#define HS_MAX_MOTORS 32
#define HS_MAX_FRAME 254

/* What a board has. None of the functions may wait. */
typedef struct {
    uint8_t motors;
    uint8_t buttons;
    int16_t full_scale;   /* larger commands are cut to this */
    uint16_t watchdog_ms; /* without a command for longer, the motors go off */
    void (*drive)(uint8_t motor, int16_t command);
    int32_t (*count)(uint8_t motor);
    uint8_t (*pressed)(void);                       /* a bit for each button */
    void (*send)(const uint8_t *frame, size_t size); /* all of it, or none */
} hs_board;

typedef struct {
    hs_board board;
    uint8_t frame[HS_MAX_FRAME];
    size_t size; /* of the frame so far; HS_MAX_FRAME + 1 once it is too long */
    uint32_t commanded_us;
    bool driving;
    bool tripped;
} hs_device;

/* Turns the motors off. */
void hs_init(hs_device *device, const hs_board *board);

/* Call with each byte from the host. `now_us` is any microsecond clock; it may wrap. */
void hs_receive(hs_device *device, uint8_t byte, uint32_t now_us);

/* The watchdog. Call it every millisecond or more often, whether or not bytes arrive. */
void hs_watch(hs_device *device, uint32_t now_us);

#ifdef __cplusplus
}
#endif

#endif
