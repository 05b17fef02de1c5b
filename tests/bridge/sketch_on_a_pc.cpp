// The sketch, with just enough of the Arduino library to run it. Its serial port is standard input and output.

#include <cstdint>
#include <cstdio>

enum { LOW, HIGH, OUTPUT, INPUT_PULLUP, CHANGE };
static int levels[64];
static void (*interrupts[64])();
static uint32_t clock_us;

void pinMode(uint8_t pin, int mode) { levels[pin] = mode == INPUT_PULLUP; }
int digitalRead(uint8_t pin) { return levels[pin]; }
void digitalWrite(uint8_t pin, int level) { levels[pin] = level; }
void analogWrite(uint8_t pin, int duty) { levels[pin] = duty; }
void analogWriteResolution(int) {}
#if defined(ARDUINO_ARCH_RP2040)
void analogWriteFreq(uint32_t) {}
#else
void analogWriteFrequency(uint8_t, float) {}
#endif
int digitalPinToInterrupt(uint8_t pin) { return pin; }
void attachInterrupt(int pin, void (*handler)(), int) { interrupts[pin] = handler; }
uint32_t micros() { return clock_us; }

struct {
    void begin(long) {}
    int available() { return ungetc(getchar(), stdin) != EOF; }
    int read() { return getchar(); }
    int availableForWrite() { return 256; }
    void write(const uint8_t *data, size_t size) { fwrite(data, 1, size, stdout); }
    void flush() {}
} Serial;

#include "spidar.ino"

// Going forwards, B leads A.
static void turn(const Channel &channel, int edges) {
    for (int edge = 0; edge < (edges < 0 ? -edges : edges); edge++) {
        bool alike = levels[channel.encoder_a] == levels[channel.encoder_b];
        uint8_t pin = alike == (edges > 0) ? channel.encoder_b : channel.encoder_a;
        levels[pin] = !levels[pin];
        interrupts[pin]();
    }
}

static void show() {
    const Channel &first = CHANNELS[0];
    fprintf(stderr, "pwm %d direction %d enable %d\n", levels[first.pwm], levels[first.direction], levels[ENABLE]);
}

int main() {
    setup();
    turn(CHANNELS[0], 10);
    turn(CHANNELS[1], -7);
    levels[BUTTONS[1]] = LOW;
    while (Serial.available()) loop();
    show();
    clock_us += 101000;
    loop();
    show();
}
