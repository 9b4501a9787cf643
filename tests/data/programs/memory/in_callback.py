import time
from machine import Timer
def grab():
    return bytearray(9000000)
def on_tick(timer):
    timer.deinit()
    grab()
ticker = Timer(-1, period=50, callback=on_tick)
for _ in range(10):
    time.sleep_ms(50)
