import adafruit_framebuf

screen = adafruit_framebuf.FrameBuffer(bytearray(64 * 32 // 8), 64, 32)


def step():
    screen.fill(0)
    screen.rect(0, 0, 64, 32, 1)
    screen.line(0, 0, 63, 31, 1)
    screen.circle(32, 16, 10, 1)
    screen.fill_rect(4, 4, 12, 8, 1)
    for x in range(40):
        screen.pixel(x, 20, 1)
