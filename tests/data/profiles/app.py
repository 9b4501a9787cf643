import time

import filters

median = filters.Median(4001)
for step in range(60):
    for reading in range(10):
        median.update(reading * step % 97)
    time.sleep_ms(10)
