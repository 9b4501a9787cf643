import adafruit_pixelbuf
from adafruit_led_animation.animation.chase import Chase
from adafruit_led_animation.animation.comet import Comet
from adafruit_led_animation.animation.rainbow import Rainbow
from adafruit_led_animation.animation.sparkle import Sparkle


class Strip(adafruit_pixelbuf.PixelBuf):
    def _transmit(self, buffer):
        pass


def strip():
    return Strip(30, byteorder="GRB", auto_write=False)


animations = (
    Comet(strip(), 0, (255, 0, 80), tail_length=10, ring=True),
    Chase(strip(), 0, (0, 80, 255), size=3, spacing=4),
    Rainbow(strip(), 0),
    Sparkle(strip(), 0, (255, 160, 0), num_sparkles=4),
)


def step():
    for _ in range(10):
        for animation in animations:
            animation.animate()
