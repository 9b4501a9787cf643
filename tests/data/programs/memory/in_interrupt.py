import time
from machine import Timer
def on_tick(timer):
    print([1.5 * 2, timer])
t = Timer(-1, period=100, callback=on_tick, hard=True)
for _ in range(10):
    time.sleep_ms(50)
t.deinit()
